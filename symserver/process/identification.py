"""Which build a module in a trace is, and how many of each module's addresses were resolved."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.text import path_text
from indexer.elf.local import ids_of_file
from symserver.wire.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import ModuleResult, Result

_CANDIDATES_NAMED = 8


class Identity(NamedTuple):
    build_id: str | None
    # Where the id came from if the input did not state it, or else why there is none.
    note: str = ""
    candidates: tuple[NamedBuild, ...] = ()  # if several builds match


class BuildIds:
    def __init__(
        self, symbolizer: SymbolProvider, given: Mapping[str, str], *, may_open_files: bool
    ) -> None:
        """`given` maps paths or file names to ids. The server never opens a path from its input."""
        self._symbolizer = symbolizer
        self._given = given
        self.may_open_files = may_open_files
        self._seen: set[str] = set()
        self.found: dict[str, Identity] = {}

    def find(self, path: str, stated: str | None = None) -> Identity:
        self._seen.add(path)
        if stated:
            return Identity(stated)
        if path not in self.found:
            self.found[path] = self._identify(path)
        return self.found[path]

    def notes(self) -> Iterator[str]:
        """Says which build was taken for each module whose id the input did not state."""
        seen = self._seen | {os.path.basename(path) for path in self._seen}
        for path in self._given.keys() - seen:
            yield f"{path_text(path)}: no module of that name is in the input"
        for path, identity in self.found.items():
            if identity.build_id:
                yield f"{path_text(path)}: took build {identity.build_id}, {identity.note}"

    def _identify(self, path: str) -> Identity:
        name = os.path.basename(path)
        if build_id := self._given.get(path) or self._given.get(name):
            return Identity(build_id, "as the options say")
        with contextlib.suppress(OSError, ValueError, MalformedError):
            if self.may_open_files and "/" in path and (ids := ids_of_file(path)):
                return Identity(ids[0], "from the file at that path")
        builds = self._symbolizer.builds_named(path[-1024:])
        builds = [build for build in builds if build.exact] or builds
        if len(builds) == 1:
            what = "path" if builds[0].exact else f"name ({builds[0].file})"
            return Identity(builds[0].build_id, f"the only one in the store with that {what}")
        fix = f"give --module {path_text(name)}=BUILD-ID"
        if not builds:
            return Identity(None, f"no build-id, and no stored file has that name: {fix}")
        listed = ", ".join(build.build_id for build in builds[:_CANDIDATES_NAMED])
        more = ", ..." if len(builds) > _CANDIDATES_NAMED else ""
        note = f"no build-id, and {len(builds)} builds match ({listed}{more}): {fix}"
        return Identity(None, note, tuple(builds))


def why_unresolved(module: ModuleResult, result: Result) -> str | None:
    """None if the address has a function's name."""
    if result.frames and result.frames[-1].function:
        return None
    if "module_unavailable" in result.reasons:
        return f"build {module.build_id} is {module.status}. {module.hint or ''}".strip()
    return f"{', '.join(result.reasons)}. {result.hint or ''}".strip()


class Coverage:
    def __init__(self) -> None:
        self._totals = Counter[bool]()  # by "is in the kernel"
        self._resolved = Counter[bool]()
        self.unresolved = Counter[tuple[str, str]]()  # by module and reason

    def add(
        self, module: str, reason: str | None, *, is_kernel: bool = False, count: int = 1
    ) -> None:
        """`reason` is None for an address that was resolved."""
        self._totals[is_kernel] += count
        if reason is None:
            self._resolved[is_kernel] += count
        else:
            self.unresolved[path_text(module), reason] += count

    def lines(self) -> Iterator[str]:
        """`resolved 45/60 user, 12/15 kernel addresses`, then each module's reasons."""
        shares = [
            f"{self._resolved[is_kernel]}/{self._totals[is_kernel]} {side}"
            for is_kernel, side in ((False, "user"), (True, "kernel"))
            if self._totals[is_kernel] or not is_kernel
        ]
        yield f"resolved {', '.join(shares)} addresses"
        for (module, reason), count in self.unresolved.most_common():
            yield f"  {module}: {count} unresolved: {reason}"
