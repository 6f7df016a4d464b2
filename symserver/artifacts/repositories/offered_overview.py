"""Describes for people what the repositories offer, and how they are doing."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from indexer.repositories.model import OfferedPackage, PackageKind
from indexer.repositories.package_table import PackageTable
from indexer.store.catalog.database import Database
from indexer.store.catalog.repositories import fetched_packages
from indexer.store.catalog.repositories.indexes import RepositoryRecord
from symserver.artifacts.repositories.offered_packages import OfferedPackages, Offering, Tables
from symserver.artifacts.repositories.package_fetcher import checksum_of
from symserver.summaries import count
from symserver.wire.inventory.offers import PackageOffer
from symserver.wire.inventory.search import MOST_LEADING_WORDS
from symserver.wire.inventory.status import RepositoryStatus

_MOST_FOUND = 100
_MOST_SIFTED = 5000
_MOST_IDS_SHOWN = 20
_SHORTEST_ID_START = 4  # the ids of a distribution start with every shorter text many times over


def describe_offering(offering: Offering, build_ids: Iterable[str] = ()) -> PackageOffer:
    package, release = offering.package, offering.package.release
    return PackageOffer(
        *(offering.repository.name, release.name, release.version, release.architecture),
        size=sum(file.size for file in package.files),
        build_ids=list(islice(build_ids, _MOST_IDS_SHOWN)),
    )


async def offers_of_build(
    offered: OfferedPackages, build_id: str, *, may_wait: bool
) -> list[PackageOffer]:
    return [
        describe_offering(Offering(repository, package), [build_id])
        for repository, table in await offered.tables(may_wait=may_wait)
        for package in table.with_build(build_id)
    ]


async def search_offers(
    offered: OfferedPackages, database: Database, words: list[str], *, may_wait: bool
) -> tuple[list[PackageOffer], bool]:
    """Finds packages whose name, or one of whose build-ids, starts with one of the words. The other
    words must occur in the name, version or architecture. Also says whether there may be more."""
    tables = await offered.tables(may_wait=may_wait)
    if not tables:
        return [], False
    found, has_more = await asyncio.to_thread(_search, tables, [word.lower() for word in words])
    fetched = await fetched_packages.among(database, {checksum_of(each) for each, _ in found})
    offers = [
        replace(describe_offering(offering, ids), was_fetched=checksum_of(offering) in fetched)
        for offering, ids in found
    ]
    return offers, has_more


def _search(tables: Tables, words: list[str]) -> tuple[list[tuple[Offering, list[str]]], bool]:
    """Each package is listed once, with the ids of its builds that were asked about."""
    found: dict[tuple[str, str], tuple[Offering, list[str]]] = {}
    has_more = False
    for leader in words[:MOST_LEADING_WORDS]:
        matches = (
            (Offering(repository, package), build_ids)
            for repository, table in tables
            for package, build_ids in _starting(table, leader)
        )
        for offering, build_ids in islice(matches, _MOST_SIFTED):
            release = offering.package.release
            text = f"{release.name} {release.version} {release.architecture}".lower()
            if not all(word in text for word in words if word != leader):
                continue
            key = offering.repository.name, checksum_of(offering)
            if key not in found and len(found) == _MOST_FOUND:
                return list(found.values()), True
            _, listed = found.setdefault(key, (offering, []))
            listed += [each for each in islice(build_ids, _MOST_IDS_SHOWN) if each not in listed]
        has_more |= next(matches, None) is not None
    return list(found.values()), has_more


def _starting(table: PackageTable, word: str) -> Iterator[tuple[OfferedPackage, Iterable[str]]]:
    if len(digits := word.removeprefix("0x")) >= _SHORTEST_ID_START:
        yield from ((package, [build_id]) for build_id, package in table.builds_starting(digits))
    for package in table.names_starting(word):
        if package.kind is PackageKind.BINARY:
            yield package, package.build_ids or package.executable_ids


def describe_repository(record: RepositoryRecord) -> RepositoryStatus:
    index = record.index
    has_expired = index is not None and index.has_expired
    return RepositoryStatus(
        name=record.name,
        refreshed_at=_whole(record.refreshed_at),
        attempted_at=_whole(record.attempted_at),
        valid_until=_whole(index.valid_until) if index else None,
        error=record.error or (f"{record.name}: its index has expired" if has_expired else None),
        packages=index.packages if index and not has_expired else 0,
        build_ids=index.build_ids if index and not has_expired else 0,
    )


def summarize_repository(status: RepositoryStatus) -> str:
    packages, build_ids = count(status.packages, "package"), count(status.build_ids, "build-id")
    return f"{status.name} offers {packages} with {build_ids}"


def _whole(time: float | None) -> int | None:
    return int(time) if time else None
