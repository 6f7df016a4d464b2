"""Decides which build a module is. Crash text, profiles and cores all ask `BuildFinder`."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.text import path_text
from indexer.elf.local import ids_of_file
from symserver.process.model import Observation, ProcessModule
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider

_CANDIDATES_NAMED = 8


class Identification(NamedTuple):
    build_id: str | None = None
    found_by: Literal["input", "option", "local_file", "store"] | None = None
    note: str = ""  # tells the user how the build was found, or why none was
    candidates: tuple[NamedBuild, ...] = ()  # the builds that match, if several do
    evidence: Sequence[Observation] = ()

    @property
    def is_assumed(self) -> bool:
        """Whether a build was taken although the input did not state its id."""
        return self.found_by not in (None, "input")


def parse_given_builds(given: Iterable[str] | Mapping[str, str], field: str) -> dict[str, str]:
    """Checks the build-ids that a user gives for modules, as a mapping or as `PATH=ID` strings."""
    if not isinstance(given, Mapping):
        pairs = [text.rpartition("=") for text in given]
        if not all(path for path, _, _ in pairs):
            is_flag = field.startswith("--")
            raise RequestError(f"{field} must be PATH=ID" if is_flag else f"{field}: give PATH=ID")
        return {path: parse_build_id(text.strip(), field) for path, _, text in pairs}
    return {path: parse_build_id(text, field) for path, text in given.items()}


class BuildFinder:
    def __init__(
        self, symbolizer: SymbolProvider, given: Mapping[str, str], *, may_open_files: bool
    ) -> None:
        """`given` maps paths or file names to the build-ids that the user gave for them.

        The server turns `may_open_files` off, because the paths come from its clients.
        """
        self._symbolizer = symbolizer
        self._given = given
        self.may_open_files = may_open_files
        self._seen: set[str] = set()
        self.by_path: dict[str, Identification] = {}  # the modules that had no stated id

    def identify(self, module: ProcessModule, evidence: Sequence[Observation]) -> Identification:
        """`evidence` is what one report, profile or stack says about addresses in the module.

        The choice goes by the module's path alone, so it is made once for each path.
        """
        self._seen.add(module.path)
        if module.build_id:
            return Identification(module.build_id, "input", evidence=evidence)
        if module.path not in self.by_path:
            self.by_path[module.path] = self._choose(module.path)
        return self.by_path[module.path]._replace(evidence=evidence)

    def given_for(self, path: str) -> str | None:
        return self._given.get(path) or self._given.get(os.path.basename(path))

    def notes(self) -> Iterator[str]:
        """Says which build was taken for each module whose id the input did not state."""
        seen = self._seen | {os.path.basename(path) for path in self._seen}
        for path in self._given.keys() - seen:
            yield f"{path_text(path)}: no module of that name is in the input"
        for path, found in self.by_path.items():
            if found.is_assumed:
                yield f"{path_text(path)}: took build {found.build_id}, {found.note}"

    def _choose(self, path: str) -> Identification:
        if build_id := self.given_for(path):
            return Identification(build_id, "option", "as the options say")
        with contextlib.suppress(OSError, ValueError, MalformedError):
            if self.may_open_files and "/" in path and (ids := ids_of_file(path)):
                return Identification(ids[0], "local_file", "from the file at that path")
        builds = self._symbolizer.builds_named(path[-1024:])
        builds = [build for build in builds if build.exact] or builds
        if len(builds) == 1:
            what = "path" if builds[0].exact else f"name ({builds[0].file})"
            note = f"the only one in the store with that {what}"
            return Identification(builds[0].build_id, "store", note)
        fix = f"give --module {path_text(os.path.basename(path))}=BUILD-ID"
        if not builds:
            return Identification(note=f"no build-id, and no stored file has that name: {fix}")
        listed = ", ".join(build.build_id for build in builds[:_CANDIDATES_NAMED])
        more = ", ..." if len(builds) > _CANDIDATES_NAMED else ""
        note = f"no build-id, and {len(builds)} builds match ({listed}{more}): {fix}"
        return Identification(note=note, candidates=tuple(builds))
