"""The catalog's queries about files."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from indexer.base.errors import StoreError
from indexer.elf.identity import FileFacts
from indexer.store.blobs.protocol import Blobs
from indexer.store.catalog import properties, removal, visits
from indexer.store.catalog.database import Database, Transaction, at_or_below, bounds_of, in_batches
from indexer.store.catalog.records import (
    FileOrigin,
    Offer,
    ScanRecord,
    StoredFile,
    Totals,
    Trust,
    Visit,
    family_of,
)
from indexer.store.catalog.uploads import stop_wanting

_FILE_COLUMNS = "f.digest, f.size, f.stored_size, f.trust, f.facts, o.path, o.member, o.mtime"
_FIRST_ORIGIN = "JOIN origins o ON o.id = (SELECT min(id) FROM origins WHERE file = f.id)"
_CONFLICTS = (
    "SELECT build_id FROM files WHERE build_id {} GROUP BY build_id"
    " HAVING min(layout_hash) <> max(layout_hash) OR min(code_hash) <> max(code_hash)"
)
_SHARED = ("/usr/include/", "/usr/share/", "/usr/lib/")
_facts = msgspec.json.Decoder(FileFacts)


class Catalog:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._blobs = blobs
        self.database = database

    def generation(self) -> int:
        return self.database.generation()

    def surely_lacks(self, key: str) -> bool:
        query = (
            "SELECT 1 FROM files WHERE build_id = ? UNION ALL SELECT 1 FROM aliases WHERE alias = ?"
        )
        return self.database.peek(query, key, key) == []

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        """The files under each build-id or alias that has any, first seen first."""
        found = defaultdict(list)
        for marks, batch in in_batches(keys):
            rows = await self.database.fetch(
                f"SELECT k.name, {_FILE_COLUMNS} FROM ("
                f" SELECT build_id AS name, id AS file FROM files WHERE build_id IN ({marks})"
                f" UNION ALL SELECT alias, file FROM aliases WHERE alias IN ({marks})"
                f") k JOIN files f ON f.id = k.file {_FIRST_ORIGIN} ORDER BY f.id",
                *batch,
                *batch,
            )
            for key, *row in rows:
                found[key].append(_stored_file(row))
        return dict(found)

    async def origins(self, digest: str) -> list[FileOrigin]:
        rows = await self.database.fetch(
            "SELECT o.path, o.member, o.mtime FROM origins o JOIN files f ON f.id = o.file"
            " WHERE f.digest = ? ORDER BY o.id",
            digest,
        )
        return [origin_of_row(*row) for row in rows]

    async def builds_from(self, root: str) -> list[str]:
        """The build-ids that were found at or below `root`."""
        rows = await self.database.fetch(
            "SELECT DISTINCT f.build_id FROM origins o JOIN files f ON f.id = o.file"
            f" WHERE f.build_id IS NOT NULL AND {at_or_below('o.path')}",
            *bounds_of(root),
        )
        return [build_id for (build_id,) in rows]

    async def files_after(self, digest: str, count: int) -> list[StoredFile]:
        """A page of all files, in the order of their digests."""
        rows = await self.database.fetch(
            f"SELECT {_FILE_COLUMNS} FROM files f {_FIRST_ORIGIN}"
            " WHERE f.digest > ? ORDER BY f.digest LIMIT ?",
            digest,
            count,
        )
        return [_stored_file(row) for row in rows]

    async def builds_needing(self, keys: Collection[str]) -> set[str]:
        """Those whose DWARF refers to a dwz or DWO file by one of these build-ids or aliases."""
        rows = []
        for marks, batch in in_batches(keys):
            rows += await self.database.fetch(
                "SELECT f.build_id FROM needs n JOIN files f ON f.id = n.file"
                f" WHERE n.companion IN ({marks}) AND f.build_id IS NOT NULL",
                *batch,
            )
        return {build_id for (build_id,) in rows}

    def referring_to(self, digests: Collection[str]) -> AbstractAsyncContextManager[Transaction]:
        """A transaction in which these published blobs are sure to exist. Raises SweptError."""
        return removal.referring_to(self.database, self._blobs, digests)

    async def record(
        self,
        files: Sequence[StoredFile],
        visited: Sequence[Visit],
        offers: Sequence[Offer] = (),
    ) -> set[str]:
        """Commits all or nothing. Returns the digests of the files that are new."""
        digests = {file.digest for file in files} | {offer.source.digest for offer in offers}
        async with self.referring_to(digests) as transaction:
            new = {file.digest for file in files}
            for marks, batch in in_batches(new):
                query = f"SELECT digest FROM files WHERE digest IN ({marks})"
                new -= {digest for (digest,) in await transaction.fetch(query, *batch)}
            if files:
                await _insert_files(transaction, files)
                await stop_wanting(transaction, {file.digest for file in files})
            if offers:
                await _insert_offers(transaction, offers)
            await visits.record(transaction, visited)
        return new

    async def conflicts(self, build_ids: Collection[str] | None = None) -> list[str]:
        """The build-ids, of these or of all, that files with different code claim."""
        rows = []
        if build_ids is None:
            rows = await self.database.fetch_long(_CONFLICTS.format("IS NOT NULL"))
        for marks, batch in in_batches(build_ids or ()):
            rows += await self.database.fetch(_CONFLICTS.format(f"IN ({marks})"), *batch)
        return sorted(build_id for (build_id,) in rows)

    async def record_scan(self, scan: ScanRecord) -> None:
        await properties.write(self.database, "last_scan", msgspec.json.encode(scan).decode())

    async def last_scan(self) -> ScanRecord | None:
        text = await properties.read(self.database, "last_scan")
        return msgspec.json.decode(text, type=ScanRecord) if text else None

    async def totals(self) -> Totals:
        [row] = await self.database.fetch_long(
            "SELECT count(DISTINCT build_id),"
            " count(DISTINCT CASE WHEN has_dwarf = 1 THEN build_id END),"
            " count(*), coalesce(sum(size), 0), coalesce(sum(stored_size), 0) FROM files"
        )
        return Totals(*map(int, row))


async def has_any_file(database: Database) -> bool:
    return bool(await database.fetch("SELECT 1 FROM files LIMIT 1"))


async def _insert_files(transaction: Transaction, files: Sequence[StoredFile]) -> None:
    now = int(time.time())
    await transaction.execute_many(
        "INSERT INTO files (digest, build_id, size, stored_size, trust, added_at, facts,"
        " has_dwarf, layout_hash, code_hash, awaits_sources)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET stored_size = excluded.stored_size,"
        " added_at = excluded.added_at,"  # turning up again counts as a use
        " awaits_sources = files.awaits_sources | excluded.awaits_sources,"
        " trust = CASE WHEN excluded.trust > files.trust THEN excluded.trust ELSE files.trust END",
        [
            (
                *(file.digest, file.facts.build_id, file.size, file.stored_size, file.trust, now),
                *(msgspec.json.encode(file.facts).decode(), int(file.facts.has_dwarf)),
                *(file.facts.layout_hash or None, file.facts.code_hash or None),
                int(
                    file.facts.has_dwarf
                    and bool(file.facts.build_id)
                    and file.trust == Trust.SCANNED
                ),
            )
            for file in files
        ],
    )
    await transaction.execute_many(
        "INSERT INTO aliases (alias, file) SELECT ?, id FROM files WHERE digest = ?"
        " ON CONFLICT DO NOTHING",
        [(alias, file.digest) for file in files for alias in file.facts.aliases],
    )
    await transaction.execute_many(
        "INSERT INTO needs (companion, file) SELECT ?, id FROM files WHERE digest = ?"
        " ON CONFLICT DO NOTHING",
        [(key, file.digest) for file in files for key in file.facts.needs],
    )
    await transaction.execute_many(
        "INSERT INTO origins (file, path, member, mtime, name, package, family)"
        " SELECT id, ?, ?, ?, ?, ?, ? FROM files WHERE digest = ? ON CONFLICT DO NOTHING",
        [
            (
                *(os.fsencode(f.origin.path), os.fsencode(f.origin.member), f.origin.mtime),
                _last_part(f.origin.member or f.origin.path),
                _last_part(f.origin.path) if f.origin.member else None,
                *(family_of(f.origin.path) if f.origin.member else None, f.digest),
            )
            for f in files
        ],
    )


def _last_part(path: str) -> bytes:
    return os.fsencode(re.split("/|^upload:", path)[-1])


async def _insert_offers(transaction: Transaction, offers: Sequence[Offer]) -> None:
    """They replace what their packages offered before. What was linked stays."""
    now = int(time.time())
    packages = {offer.source.origin.path: family_of(offer.source.origin.path) for offer in offers}
    await transaction.execute_many(
        "DELETE FROM offered_sources WHERE path = ?", [(os.fsencode(path),) for path in packages]
    )
    rows = [
        (
            *(*offer.source.as_row(), now, int(offer.is_private)),
            None if offer.source.name.startswith(_SHARED) else packages[offer.source.origin.path],
        )
        for offer in offers
        if offer.source.has_usable_name
    ]
    await transaction.execute_many(
        "INSERT INTO offered_sources (digest, size, stored_size, trust, path, member, mtime, name,"
        " added_at, is_private, family) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        rows,
    )
    await transaction.execute_many(
        f"UPDATE files SET awaits_sources = 1 WHERE has_dwarf = 1 AND trust = {int(Trust.SCANNED)}"
        " AND build_id IS NOT NULL AND id IN (SELECT file FROM origins WHERE family = ?)",
        [(family,) for family in {row[-1] for row in rows} if family],
    )


def origin_of_row(path: bytes, member: bytes, mtime: int) -> FileOrigin:
    return FileOrigin(os.fsdecode(path), os.fsdecode(member), mtime)


def _stored_file(row: Sequence[Any]) -> StoredFile:
    digest, size, stored_size, trust, facts, *origin = row
    try:
        decoded = _facts.decode(facts)
    except msgspec.DecodeError as error:  # SQLite keeps no checksums
        raise StoreError(f"the catalog's row for {digest} is damaged: {error}") from error
    return StoredFile(digest, size, stored_size, trust, decoded, origin_of_row(*origin))
