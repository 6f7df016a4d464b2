"""The builds that a user names for modules, as `--module PATH=ID` or by a version or package."""

import os
from collections.abc import Iterable, Mapping

from indexer.base.text import path_text
from symserver.process.candidates import (
    Candidates,
    describe_build,
    is_release,
    list_some,
    local_build,
    stored_builds,
)
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider

_SHORTEST_USUAL_ID = 16  # fewer hex digits may just as well be a version, such as 20240131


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
    if not _is_plainly_an_id(last.strip()) and "=" in os.path.basename(path):
        path, _, package = path.rpartition("=")
        return path, f"{package}={last}"
    return path, last


def _as_build_id(text: str) -> str | None:
    try:
        return parse_build_id(text)
    except RequestError:
        return None


def _is_plainly_an_id(text: str) -> bool:
    return len(text) >= _SHORTEST_USUAL_ID and _as_build_id(text) is not None


class Choices:
    def __init__(
        self, symbolizer: SymbolProvider, given: Mapping[str, str], *, may_open_files: bool
    ) -> None:
        """The keys of `given` are paths, file names or packages. A mistaken value is an error."""
        self._symbolizer = symbolizer
        self._given = given
        self._may_open_files = may_open_files
        self._packages_used: set[str] = set()
        for name, wanted in given.items():
            if not _as_build_id(wanted):
                stored = stored_builds(symbolizer, name)
                # A name that no file has may still be that of a package, given with its version.
                if stored or not any(map(str.isdigit, wanted)):
                    _of_release(name, wanted, stored)

    def given_for(self, path: str) -> str | None:
        return self._given.get(path) or self._given.get(os.path.basename(path))

    def unused(self, paths: set[str]) -> set[str]:
        return self._given.keys() - paths - set(map(os.path.basename, paths)) - self._packages_used

    def candidates(self, path: str) -> tuple[Candidates, bool]:
        """The builds that the module may be, and whether the user has chosen them."""
        wanted = self.given_for(path)
        is_id = wanted is not None and _is_plainly_an_id(wanted)
        stored = [] if is_id else stored_builds(self._symbolizer, path)
        if not wanted and (
            package := next((b.package for b in stored if b.package in self._given), None)
        ):
            self._packages_used.add(package)
            wanted = self._given[package]
        if not wanted:
            local = local_build(path) if self._may_open_files else None
            return Candidates(self._symbolizer, path, stored, local), False
        return Candidates(self._symbolizer, path, _of_release(path, wanted, stored), None), True


def _of_release(name: str, wanted: str, stored: list[NamedBuild]) -> list[NamedBuild]:
    if chosen := [build for build in stored if is_release(build, wanted)]:
        return chosen
    if build_id := _as_build_id(wanted):
        return [NamedBuild(build_id, path_text(name), False)]
    listed = list_some(list(map(describe_build, stored))) or "none"
    raise RequestError(
        f"{path_text(name)[-200:]}: {wanted[:80]!r} is no build-id, nor the version or package of"
        f" any stored modules of that name ({listed})"
    )
