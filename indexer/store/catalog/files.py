"""The catalog's queries about files."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from indexer.store.blobs.protocol import Blobs
from indexer.store.catalog import facts, properties, removal, visits
from indexer.store.catalog.database import (
    Database,
    Transaction,
    at_or_below,
    bounds_of,
    fetch_in,
    in_batches,
    retry_on_deadlock,
)
from indexer.store.catalog.facts import IS_CONTENT_ID
from indexer.store.catalog.locks import Lock, Subject, exclusive
from indexer.store.catalog.offers import replace_offers
from indexer.store.catalog.origins import (
    ORIGIN_COLUMNS,
    FileOrigin,
    Trust,
    origin_of_row,
)
from indexer.store.catalog.records import (
    Offer,
    ScanRecord,
    StoredFile,
    Totals,
    Visit,
)
from indexer.store.catalog.uploads import stop_wanting

_FILE_COLUMNS = f"f.digest, f.size, f.stored_size, f.trust, f.facts, {ORIGIN_COLUMNS}"
_FIRST_ORIGIN = "JOIN origins o ON o.id = (SELECT min(id) FROM origins WHERE file = f.id)"
_CONFLICTS = (
    "SELECT build_id FROM files WHERE build_id {} GROUP BY build_id"
    " HAVING min(layout_hash) <> max(layout_hash) OR min(code_hash) <> max(code_hash)"
    # The files of a build share its build-id, but a content id is meant for one file.
    f" OR (count(*) > 1 AND {IS_CONTENT_ID.format('build_id')})"
)


class Catalog:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._blobs = blobs
        self.database = database

    def surely_lacks(self, key: str) -> bool:
        query = (
            "SELECT 1 FROM files WHERE build_id = ? UNION ALL SELECT 1 FROM aliases WHERE alias = ?"
        )
        return self.database.peek(query, key, key) == []

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        """For each of these build-ids or aliases that is known, its files, the oldest first."""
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
            f"SELECT {ORIGIN_COLUMNS} FROM origins o JOIN files f ON f.id = o.file"
            " WHERE f.digest = ? ORDER BY o.id",
            digest,
        )
        return list(map(origin_of_row, rows))

    async def first_origins(self, build_ids: Iterable[str]) -> list[tuple[str, FileOrigin]]:
        """For each file of these builds, its build-id and the first place where it was found."""
        query = f"SELECT f.build_id, {ORIGIN_COLUMNS} FROM files f {_FIRST_ORIGIN}"
        rows = await fetch_in(self.database, f"{query} WHERE f.build_id IN ({{}})", build_ids)
        return [(build_id, origin_of_row(origin)) for build_id, *origin in rows]

    async def builds_from(self, root: str) -> list[str]:
        """The build-ids that were found at or below `root`."""
        rows = await self.database.fetch_long(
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
        """The builds whose DWARF refers to a dwz or DWO file by one of these keys."""
        rows = await fetch_in(
            self.database,
            "SELECT f.build_id FROM needs n JOIN files f ON f.id = n.file"
            " WHERE n.companion IN ({}) AND f.build_id IS NOT NULL",
            keys,
        )
        return {build_id for (build_id,) in rows}

    def referring_to(
        self, digests: Collection[str], locks: Iterable[Lock] | None = None
    ) -> AbstractAsyncContextManager[Transaction]:
        """A transaction in which these published blobs are sure to exist. Raises SweptError."""
        return removal.referring_to(self.database, self._blobs, digests, locks)

    @retry_on_deadlock
    async def record(
        self,
        files: Sequence[StoredFile],
        visited: Sequence[Visit],
        offers: Sequence[Offer] = (),
    ) -> set[str]:
        """Commits all or nothing. Returns the digests of the files that are new."""
        digests = {file.digest for file in files} | {offer.source.digest for offer in offers}
        locks = facts.locks_to_write((file.digest, file.facts) for file in files)
        locks |= exclusive(Subject.PACKAGE, {os.fsencode(o.source.origin.path) for o in offers})
        new = set()
        async with self.referring_to(digests, locks) as transaction:
            if files:
                new = await _insert_files(transaction, files)
                await stop_wanting(transaction, {file.digest for file in files})
            if offers:
                await replace_offers(transaction, offers)
            await visits.record(transaction, visited)
        return new

    async def conflicts(self, build_ids: Collection[str] | None = None) -> list[str]:
        """The build-ids that are claimed by files with different code, and the content ids that
        several files have. With None, all are checked."""
        if build_ids is None:
            rows = await self.database.fetch_long(_CONFLICTS.format("IS NOT NULL"))
        else:
            rows = await fetch_in(self.database, _CONFLICTS.format("IN ({})"), build_ids)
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


async def _insert_files(transaction: Transaction, files: Sequence[StoredFile]) -> set[str]:
    """Returns the digests of the files that are new."""
    now = int(time.time())
    await transaction.execute_many(
        "INSERT INTO files (digest, size, stored_size, trust, added_at, awaits_sources,"
        f" {facts.COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET stored_size = excluded.stored_size,"
        " added_at = excluded.added_at,"  # for retention, being stored again counts as a use
        " awaits_sources = files.awaits_sources | excluded.awaits_sources,"
        " trust = CASE WHEN excluded.trust > files.trust THEN excluded.trust ELSE files.trust END",
        [
            (
                *(f.digest, f.size, f.stored_size, f.trust, now),
                int(f.facts.has_dwarf and bool(f.facts.build_id) and f.trust == Trust.SCANNED),
                *facts.as_row(f.facts),
            )
            for f in files
        ],
    )
    # A new file is one without an origin. This is asked once the rows are locked, so that of two
    # writers of the same file only one calls it new.
    new = await fetch_in(
        transaction,
        "SELECT digest FROM files f WHERE digest IN ({})"
        " AND NOT EXISTS (SELECT 1 FROM origins WHERE file = f.id)",
        {file.digest for file in files},
    )
    await facts.insert_keys(transaction, [(file.digest, file.facts) for file in files])
    await transaction.execute_many(
        f"INSERT INTO origins (file, {ORIGIN_COLUMNS}, name, package, family, stated_package)"
        " SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM files WHERE digest = ?"
        # A row of schema 1 learns its release when its package is read again.
        " ON CONFLICT (file, path, member) DO UPDATE SET kind = excluded.kind,"
        " family = excluded.family, members = excluded.members,"
        " package_release = excluded.package_release, stated_package = excluded.stated_package",
        [(*f.origin.as_row(), *_search_keys(f.origin), f.digest) for f in files],
    )
    return {digest for (digest,) in new}


def _search_keys(origin: FileOrigin) -> tuple[bytes | None, ...]:
    """The values of the columns `name`, `package`, `family` and `stated_package`."""
    outer = os.fsencode(os.path.basename(origin.image_label or origin.location))
    if not origin.members:
        return outer, None, None, None
    name = os.fsencode(os.path.basename(origin.members[-1]))
    stated = os.fsencode(origin.package.name if origin.package else "")
    return name, outer, origin.families()[0], None if outer.startswith(stated) else stated


def _stored_file(row: Sequence[Any]) -> StoredFile:
    digest, size, stored_size, trust, text, *origin = row
    return StoredFile(
        digest, size, stored_size, trust, facts.decode_facts(digest, text), origin_of_row(origin)
    )
