"""Finds the offered packages that may have a module, for traces that give no build-ids.

Indexes do not list files. So names lead to a few guesses, which are fetched one by one until a file
of the right name turns up, and only if the trace or its user has named a version.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from indexer.base.errors import Error, StoreError
from indexer.base.release import Release, infer_release
from indexer.repositories.model import PackageKind
from indexer.store.catalog import file_names
from indexer.store.catalog.files import Catalog
from symserver.artifacts.repositories.offered_overview import describe_offering
from symserver.artifacts.repositories.offered_packages import OfferedPackages, Offering, Tables
from symserver.artifacts.repositories.package_fetcher import PackageFetcher
from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest

_MOST_FETCHED = 4
_MOST_LISTED = 32
_MOST_BY_PREFIX = 200
_SHORTEST_PREFIX = 3
_MOST_SPLITS = 16
_LIBRARY = re.compile(r"(.+?)\.so(?:\.(\d+))?[.\d]*")
_PART_OF_GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|resolv)|ld-linux[\w-]*)\.so[.\d]*")
_WITHOUT_PROGRAMS = re.compile(r".+-(dbgsym|dbg|debuginfo.*|debugsource|dev|devel|doc|static)")


class OfferedReleases(NamedTuple):
    catalog: Catalog
    offered: OfferedPackages
    fetcher: PackageFetcher

    async def answer(self, request: ReleaseRequest) -> ReleaseAnswer:
        if not self.offered.are_configured:
            return ReleaseAnswer()
        tables = await self.offered.tables()
        names = _usual_packages(request.file) + await self._stored_packages(request.file)
        guesses = _named(tables, names) or _starting_like(tables, request.file)
        failure: Error | None = None
        if wanted := request.release:
            chosen = list(_of_named_package(tables, wanted, request.file))
            chosen = chosen or [each for each in guesses if _has_version(_release(each), wanted)]
            kept = list(dict.fromkeys(map(_release, chosen)))[:_MOST_FETCHED]  # mirrors count once
            for release in kept:
                for mirror in (each for each in chosen if _release(each) == release):
                    try:
                        await self._store(mirror)
                    except StoreError:
                        raise
                    except Error as error:
                        failure = failure or error
                        continue
                    if await self._has_file(release, request.file):
                        return ReleaseAnswer(describe_offering(mirror))
                    break
            # The user may have named a package that we would not have guessed, but no version.
            guesses = _named(tables, [wanted, *(name for name, _ in _readings(wanted))]) or guesses
        failure = failure or self.offered.failure()
        listed = list(map(describe_offering, guesses[:_MOST_LISTED]))
        return ReleaseAnswer(offered=listed, error=str(failure) if failure else None)

    async def _stored_packages(self, file: str) -> list[str]:
        found = await file_names.builds_named(self.catalog.database, file)
        return [each.origin.release.name for each in found if each.origin.release]

    async def _has_file(self, release: Release, file: str) -> bool:
        found = await file_names.builds_named(self.catalog.database, file)
        stored = {(r.name, r.version) for each in found if (r := each.origin.release)}
        return file == release.name or (release.name, release.version) in stored

    async def _store(self, offering: Offering) -> None:
        """A package that was fetched before is fetched again only if `gc` has taken some of it."""
        if (known := await self.fetcher.contents(offering)) is not None:
            keys = frozenset[str]().union(*known.keys.values())
            if keys <= (await self.catalog.files_for(keys)).keys():
                return
        await self.fetcher.fetch(offering)


def _release(offering: Offering) -> Release:
    return offering.package.release


def _usual_packages(file: str) -> list[str]:
    """What distributions would call the package that has this file."""
    name = os.path.basename(file)
    if _PART_OF_GLIBC.fullmatch(name):
        return ["libc6", "glibc"]
    if not (library := _LIBRARY.fullmatch(name)):
        return [name]
    stem, number = library[1], library[2] or ""
    debian = stem.lower().replace("_", "-") + ("-" if stem[-1].isdigit() else "") + number
    return [debian, f"{debian}t64", stem, f"{stem.removeprefix('lib')}-libs"]


def _named(tables: Tables, names: Iterable[str]) -> list[Offering]:
    return [
        Offering(repository, package)
        for name in dict.fromkeys(names)
        for repository, table in tables
        for package in table.named(name)
        if package.kind is PackageKind.BINARY
    ]


def _starting_like(tables: Tables, file: str) -> list[Offering]:
    """Finds postgresql-15 for postgres, and libglib2.0-0 for libglib-2.0.so.0."""
    stem = re.split(r"[-.]", os.path.basename(file))[0]
    found = (
        Offering(repository, package)
        for repository, table in (tables if len(stem) >= _SHORTEST_PREFIX else ())
        for package in islice(table.names_starting(stem), _MOST_BY_PREFIX)
    )
    return _likeliest_first(found, file)


def _likeliest_first(offerings: Iterable[Offering], file: str) -> list[Offering]:
    """Also leaves out the packages that have no programs or libraries."""
    usual = _usual_packages(file)

    def likeness(offering: Offering) -> float:
        name = _release(offering).name
        return max(difflib.SequenceMatcher(None, name, each).ratio() for each in usual)

    with_programs = (
        each
        for each in offerings
        if each.package.kind is PackageKind.BINARY
        and _release(each).architecture not in ("all", "noarch")
        and not _WITHOUT_PROGRAMS.fullmatch(_release(each).name)
    )
    return sorted(with_programs, key=likeness, reverse=True)


def _readings(wanted: str) -> Iterator[tuple[str, str]]:
    """The ways to split a text into a package and a version. Both may have hyphens."""
    if release := infer_release(wanted):
        yield release.name, f"{release.version}.{release.architecture}"
    for mark in islice(re.finditer(r"[=_-](?=\d)", wanted), _MOST_SPLITS):
        yield wanted[: mark.start()], wanted[mark.end() :]


def _of_named_package(tables: Tables, wanted: str, file: str) -> Iterator[Offering]:
    """The name may be that of a source package, which is what systemd prints."""
    for name, version in _readings(wanted):
        built = (
            Offering(repository, package)
            for repository, table in tables
            for package in table.from_source(name)
        )
        for each in (*_named(tables, [name]), *_likeliest_first(built, file)):
            if _has_version(_release(each), version):
                yield each


def _has_version(release: Release, wanted: str) -> bool:
    """The epoch is often left out, and the architecture may follow."""
    wanted = wanted.removesuffix(f".{release.architecture}")
    return wanted in (release.version, release.version.split(":", 1)[-1])
