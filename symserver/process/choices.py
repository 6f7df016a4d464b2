"""The builds that a user names for modules, as `--module PATH=ID` or by a version or package."""

import os
from collections.abc import Iterable, Mapping

from indexer.base.errors import UpstreamError
from indexer.base.text import path_text
from indexer.elf.content_id import is_content_id
from symserver.local_files.recorded_files import RecordedFiles
from symserver.process.candidates import (
    Candidates,
    describe_build,
    is_release,
    list_some,
    local_build,
    stored_builds,
)
from symserver.wire.build_id import is_plainly_an_id, parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.inventory.offers import LONGEST_NAME, ReleaseAnswer, ReleaseRequest
from symserver.wire.provider import SymbolProvider


def parse_given_builds(given: Iterable[str] | Mapping[str, str], field: str) -> dict[str, str]:
    """Reads a mapping, or strings such as `PATH=ID`, `PATH=VERSION` and `PATH=PACKAGE=VERSION`."""
    pairs = list(given.items() if isinstance(given, Mapping) else map(_split, given))
    if not all(path and wanted.strip() for path, wanted in pairs):
        verb = " must be" if field.startswith("--") else ": give"
        raise RequestError(f"{field}{verb} PATH=ID, or a version or package for the ID")
    return {path: wanted.strip() for path, wanted in pairs}


def _split(text: str) -> tuple[str, str]:
    """Both a directory's name and a package with its version may hold an equals sign."""
    path, _, last = text.rpartition("=")
    if not is_plainly_an_id(last.strip()) and "=" in os.path.basename(path):
        path, _, package = path.rpartition("=")
        return path, f"{package}={last}"
    return path, last


def _as_build_id(text: str) -> str | None:
    try:
        return parse_build_id(text)
    except RequestError:
        return None


class Choices:
    def __init__(
        self, symbolizer: SymbolProvider, given: Mapping[str, str], *, may_open_files: bool
    ) -> None:
        """The keys of `given` are paths, file names or packages. A mistaken value is an error."""
        self._symbolizer = symbolizer
        self._given = given
        self._may_open_files = may_open_files
        self.recorded = RecordedFiles()
        self.refused_files: dict[str, str] = {}  # by path: why the file that is there did not run
        self._packages_used: set[str] = set()
        self._fetched: dict[tuple[str, str | None], ReleaseAnswer] = {}
        for name, wanted in given.items():
            if is_plainly_an_id(wanted):
                continue
            stored = stored_builds(symbolizer, name)
            has_version = any(map(str.isdigit, wanted))
            # A name that no file has may still be that of a package, given with its version.
            if not stored and has_version:
                self.fetch(name, wanted)
            elif not _as_build_id(wanted):
                self._of_release(name, wanted, stored)

    def given_for(self, path: str) -> str | None:
        return self._given.get(path) or self._given.get(os.path.basename(path))

    def unused(self, paths: set[str]) -> set[str]:
        return self._given.keys() - paths - set(map(os.path.basename, paths)) - self._packages_used

    def candidates(self, path: str) -> tuple[Candidates, bool]:
        """The builds that the module may be, and whether the user has chosen them."""
        wanted = self.given_for(path)
        is_id = wanted is not None and is_plainly_an_id(wanted)
        stored = [] if is_id else stored_builds(self._symbolizer, path)
        if not wanted and (
            package := next((b.package for b in stored if b.package in self._given), None)
        ):
            self._packages_used.add(package)
            wanted = self._given[package]
        if not wanted:
            local = self._local_build(path, stored) if self._may_open_files else None
            if path in self.recorded.without_id:  # a namesake that has an id is another build
                stored = [build for build in stored if is_content_id(build.build_id)]
            return Candidates(self._symbolizer, path, stored, local), False
        chosen = self._of_release(path, wanted, stored)
        return Candidates(self._symbolizer, path, chosen, None), True

    def fetch(self, name: str, release: str) -> ReleaseAnswer:
        """Has a repository's package of that release stored. With "", only lists those on offer."""
        key = path_text(name)[-LONGEST_NAME:], path_text(release)[:LONGEST_NAME] or None
        if key not in self._fetched:
            self._fetched[key] = self._symbolizer.find_release(ReleaseRequest(*key))
        return self._fetched[key]

    def forget_misses(self) -> None:
        self._fetched = {key: each for key, each in self._fetched.items() if each.fetched}

    def _local_build(self, path: str, stored: list[NamedBuild]) -> NamedBuild | None:
        """The file at the module's path, unless the input shows that another one ran."""
        if (local := local_build(path, stored)) is None:
            return None
        objection = self.recorded.objection(path)
        # A build-id makes the file a copy of that stored build, but a content id is too weak to.
        if not objection or not is_content_id(local.build_id):
            self._symbolizer.note_path(local.build_id, path)
        if objection and all(build.build_id != local.build_id for build in stored):
            self.refused_files[path] = objection
        return None if objection else local

    def _of_release(self, name: str, wanted: str, stored: list[NamedBuild]) -> list[NamedBuild]:
        if chosen := [build for build in stored if is_release(build, wanted)]:
            return chosen
        answer = ReleaseAnswer() if is_plainly_an_id(wanted) else self.fetch(name, wanted)
        if package := answer.fetched:
            stored = stored_builds(self._symbolizer, name)
            release = package.package, package.version
            if chosen := [build for build in stored if (build.package, build.version) == release]:
                return chosen
        if build_id := _as_build_id(wanted):
            return [NamedBuild(build_id, path_text(name), False)]
        subject = f"{path_text(name)[-200:]}: {wanted[:80]!r}"
        if answer.error:
            raise UpstreamError(f"{subject} is not stored, and cannot be fetched: {answer.error}")
        listed = list_some(list(map(describe_build, stored))) or "none"
        offered = f", or of any that is offered ({list_offers(answer)})" if answer.offered else ""
        raise RequestError(
            f"{subject} is no build-id, nor the version or package of any stored modules of that"
            f" name ({listed}){offered}"
        )


def list_offers(answer: ReleaseAnswer) -> str:
    """Each is spelled as `--module` takes it."""
    return list_some(list(dict.fromkeys(f"{o.package}={o.version}" for o in answer.offered)))
