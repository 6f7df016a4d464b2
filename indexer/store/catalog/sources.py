"""The catalog's queries about source files.

A package *offers* its sources by name. A source is *linked* to a DWARF file once that is known to
name it; snapshots from disk and answers from upstream are linked from the start.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from indexer.store.catalog.database import at_or_below, bounds_of, in_batches
from indexer.store.catalog.files import Catalog, origin_of_row
from indexer.store.catalog.records import Offer, StoredSource, family_of

_COLUMNS = "s.digest, s.size, s.stored_size, s.trust, s.path, s.member, s.mtime, s.name"
_OFFERS = f"SELECT {_COLUMNS}, s.is_private FROM offered_sources s"


class Awaiting(NamedTuple):
    """A DWARF file whose sources no scan has looked for, and one place where it was found."""

    build_id: str
    digest: str
    path: str
    is_loose: bool
    has_offers: bool  # from its own package, or from one of that family


class SourceCatalog:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = catalog.database

    async def linked(self, digests: Sequence[str], names: Sequence[str]) -> list[StoredSource]:
        rows = []
        for marks, batch in in_batches(digests):
            rows += await self._database.fetch(
                f"SELECT {_COLUMNS} FROM files f JOIN sources s ON s.file = f.id"
                f" WHERE f.digest IN ({marks}) AND s.name IN ({', '.join('?' * len(names))})",
                *batch,
                *names,
            )
        return list(map(_source, rows))

    async def count_linked(self, build_id: str) -> int:
        [(count,)] = await self._database.fetch(
            "SELECT count(DISTINCT s.name) FROM files f JOIN sources s ON s.file = f.id"
            " WHERE f.build_id = ?",
            build_id,
        )
        return int(count)

    async def offered(self, names: Collection[str]) -> list[Offer]:
        rows = []
        for marks, batch in in_batches(names):
            rows += await self._database.fetch(f"{_OFFERS} WHERE s.name IN ({marks})", *batch)
        return list(map(_offer, rows))

    async def offered_by(self, package: str) -> list[Offer]:
        rows = await self._database.fetch(f"{_OFFERS} WHERE s.path = ?", os.fsencode(package))
        return list(map(_offer, rows))

    async def link(self, dwarf_digest: str, sources: Sequence[StoredSource]) -> None:
        await self.link_all({dwarf_digest: sources})

    async def link_all(self, found: Mapping[str, Sequence[StoredSource]]) -> None:
        """By the DWARF file's digest. Only a more trusted source replaces a linked one."""
        links = [(source, digest) for digest, sources in found.items() for source in sources]
        links = [link for link in links if link[0].has_usable_name]
        if not links:
            return
        async with self._catalog.referring_to(
            {source.digest for source, _ in links}
        ) as transaction:
            await transaction.execute_many(
                "INSERT INTO sources (file, digest, size, stored_size, trust, path, member, mtime,"
                " name) SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM files WHERE digest = ?"
                " ON CONFLICT (file, name) DO UPDATE SET digest = excluded.digest,"
                " size = excluded.size, stored_size = excluded.stored_size, trust = excluded.trust,"
                " path = excluded.path, member = excluded.member, mtime = excluded.mtime"
                " WHERE excluded.trust > sources.trust",
                [(*source.as_row(), digest) for source, digest in links],
            )

    async def awaiting(self, root: str) -> list[Awaiting]:
        """Of the files found at or below `root`."""
        rows = await self._database.fetch(
            "SELECT f.build_id, f.digest, o.path, o.member,"
            " EXISTS (SELECT 1 FROM offered_sources s WHERE s.family = o.family)"
            " FROM files f CROSS JOIN origins o"
            f" WHERE f.awaits_sources = 1 AND o.file = f.id AND {at_or_below('o.path')}",
            *bounds_of(root),
        )
        return [
            Awaiting(build_id, digest, os.fsdecode(path), not member, bool(has_offers))
            for build_id, digest, path, member, has_offers in rows
        ]

    async def stop_waiting(self, digests: Collection[str]) -> None:
        if digests:
            async with self._database.transaction() as transaction:
                await transaction.execute_many(
                    "UPDATE files SET awaits_sources = 0 WHERE digest = ?", [(d,) for d in digests]
                )

    async def builds_with_offers(self, package: str) -> list[str]:
        """Those with DWARF from this package's family, if that offers sources."""
        rows = await self._database.fetch(
            "SELECT DISTINCT f.build_id FROM origins o JOIN files f ON f.id = o.file"
            " WHERE o.family = ? AND f.has_dwarf = 1 AND f.build_id IS NOT NULL"
            " AND EXISTS (SELECT 1 FROM offered_sources s WHERE s.family = o.family)",
            family_of(package),
        )
        return [build_id for (build_id,) in rows]

    async def sources_after(self, digest: str, count: int) -> list[StoredSource]:
        """A page of the distinct source files, linked or offered, in the order of their digests."""
        pages = [
            await self._database.fetch(
                f"SELECT {_COLUMNS} FROM {table} s WHERE s.digest > ? ORDER BY s.digest LIMIT ?",
                *(digest, count),
            )
            for table in ("sources", "offered_sources")
        ]
        rows = sorted(pages[0] + pages[1], key=lambda row: row[0])[:count]
        return list({row[0]: _source(row) for row in rows}.values())

    async def builds_using(self, digest: str) -> list[tuple[str | None, str]]:
        """The build-id and digest of each DWARF file that this source is linked to."""
        return await self._database.fetch(
            "SELECT DISTINCT f.build_id, f.digest FROM sources s JOIN files f ON f.id = s.file"
            " WHERE s.digest = ?",
            digest,
        )


def _source(row: Sequence[Any]) -> StoredSource:
    digest, size, stored_size, trust, path, member, mtime, name = row
    return StoredSource(digest, size, stored_size, trust, origin_of_row(path, member, mtime), name)


def _offer(row: Sequence[Any]) -> Offer:
    return Offer(_source(row[:-1]), bool(row[-1]))
