"""The catalog's queries about source files.

A package *offers* its sources by name. A source is *linked* to a DWARF file once that is known to
name it; snapshots from disk and answers from upstream are linked from the start.
"""

import os
from collections.abc import Collection, Sequence
from typing import Any

from indexer.store.catalog import Catalog, at_or_below, bounds_of, origin_of_row
from indexer.store.database import in_batches
from indexer.store.records import StoredSource

_COLUMNS = "s.digest, s.size, s.stored_size, s.trust, s.path, s.member, s.mtime, s.name"


class SourceCatalog:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = catalog.database

    async def linked(self, dwarf_digest: str, name: str) -> StoredSource | None:
        rows = await self._database.fetch(
            f"SELECT {_COLUMNS} FROM sources s JOIN files f ON f.id = s.file"
            " WHERE f.digest = ? AND s.name = ?",
            *(dwarf_digest, name),
        )
        return _source(rows[0]) if rows else None

    async def count_linked(self, dwarf_digest: str) -> int:
        [(count,)] = await self._database.fetch(
            "SELECT count(*) FROM sources s JOIN files f ON f.id = s.file WHERE f.digest = ?",
            dwarf_digest,
        )
        return int(count)

    async def offered(self, names: Collection[str]) -> list[StoredSource]:
        rows = []
        for marks, batch in in_batches(names):
            query = f"SELECT {_COLUMNS} FROM offered_sources s WHERE s.name IN ({marks})"
            rows += await self._database.fetch(query, *batch)
        return list(map(_source, rows))

    async def link(
        self, dwarf_digest: str, sources: Sequence[StoredSource], *, is_final: bool = False
    ) -> None:
        """Only a more trusted source replaces a linked one. `is_final` ends the file's wait."""
        async with self._catalog.referring_to({source.digest for source in sources}) as transaction:
            await transaction.execute_many(
                "INSERT INTO sources (file, digest, size, stored_size, trust, path, member, mtime,"
                " name) SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM files WHERE digest = ?"
                " ON CONFLICT (file, name) DO UPDATE SET digest = excluded.digest,"
                " size = excluded.size, stored_size = excluded.stored_size, trust = excluded.trust,"
                " path = excluded.path, member = excluded.member, mtime = excluded.mtime"
                " WHERE excluded.trust > sources.trust",
                [(*source.as_row(), dwarf_digest) for source in sources],
            )
            if is_final:
                query = "UPDATE files SET awaits_sources = 0 WHERE digest = ?"
                await transaction.fetch(query, dwarf_digest)

    async def awaiting(self, root: str) -> list[tuple[str, str, str, bool]]:
        """Build-id, digest, path and "is loose" of the files at or below `root` whose sources
        have yet to be looked for."""
        rows = await self._database.fetch(
            "SELECT f.build_id, f.digest, o.path, o.member FROM files f"
            f" CROSS JOIN origins o WHERE f.awaits_sources = 1 AND o.file = f.id AND {at_or_below('o.path')}",
            *bounds_of(root),
        )
        return [
            (build_id, digest, os.fsdecode(path), not member)
            for build_id, digest, path, member in rows
        ]


def _source(row: Sequence[Any]) -> StoredSource:
    digest, size, stored_size, trust, path, member, mtime, name = row
    return StoredSource(digest, size, stored_size, trust, origin_of_row(path, member, mtime), name)
