"""Copies one store into another, whatever their backends.

It only adds, a page of files at a time and blobs before rows, so it can be stopped and run again,
and both stores may be in use. Rows find their file by its digest, since ids differ between stores.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import msgspec

from indexer.base.errors import DamagedError, StoreError, os_cause
from indexer.store.blobs.protocol import StagedBlob, open_content
from indexer.store.catalog import properties
from indexer.store.catalog.database import Database, Transaction, in_batches
from indexer.store.catalog.removal import SweptError
from indexer.store.catalog.retention import count_references
from indexer.store.maintenance.verify import Damage, check_blob, verify
from indexer.store.scratch import scratch_directory
from indexer.store.store import Store

COPYING, VERIFYING = "Copying", "Verifying"

_SOURCE = "name, digest, size, stored_size, trust, path, member, mtime"
_FILE_COLUMNS = (
    "digest, build_id, size, stored_size, trust, added_at, facts, has_dwarf, layout_hash,"
    " code_hash, awaits_sources"
)
_OFFER_COLUMNS = (
    "name, path, digest, size, stored_size, trust, member, mtime, added_at, is_private, family"
)
# The tables whose rows belong to a file: their other columns, and an order that matters.
_OF_FILES = {
    "aliases": ("alias", "alias"),
    "needs": ("companion", "companion"),
    "origins": ("path, member, mtime, family, name, package", "id"),
    "sources": (_SOURCE, "name"),
}
# Those that name no blob: their columns, and how many of the first are the key.
_STANDALONE = {
    "visits": ("directory, name, fingerprint, error, retry", 2),
    "uses": ("build_id, used_at", 1),
    "pins": ("build_id", 1),
    "tokens": ("name, hash, scopes, created_at", 1),
}
_ON_CONFLICT = {
    "files": "(digest) DO UPDATE SET trust = excluded.trust WHERE excluded.trust > files.trust",
    "uses": "(build_id) DO UPDATE SET used_at = excluded.used_at"
    " WHERE excluded.used_at > uses.used_at",
}
_ROWS_PER_PAGE = 200
_BLOBS_AT_ONCE = 8
_CHUNK = 1 << 20
_HAS_MIGRATED = "has_migrated"


class Migration(msgspec.Struct):
    files: int = 0
    blobs_copied: int = 0
    bytes_copied: int = 0
    files_verified: int = 0
    files_left: int = 0  # which came into the source meanwhile
    tokens_differing: list[str] = []
    damaged: list[Damage] = []
    catalog_problems: list[str] = []


async def migrate(
    source: Store, target: Store, threads: int, on_progress: Callable[[str, int], None]
) -> Migration:
    with ThreadPoolExecutor(_BLOBS_AT_ONCE) as pool:
        copier = _Copier(source, target, pool)
        await copier.copy_all(lambda size: on_progress(COPYING, size))
        result = copier.result
        verification = await verify(target, threads, lambda size: on_progress(VERIFYING, size))
        result.files_verified = verification.files
        result.catalog_problems = verification.catalog_problems
        digests = {damage.digest for damage in verification.damaged}  # each may affect many builds
        healed = {digest for digest in digests if await asyncio.to_thread(copier.heal, digest)}
        result.damaged = [each for each in verification.damaged if each.digest not in healed]
    async for rows in _pages(source.catalog.database, "files", "digest", 1):
        held = await count_references(target.catalog.database, [digest for (digest,) in rows])
        result.files_left += len(rows) - len(held)
    return result


class _Copier:
    def __init__(self, source: Store, target: Store, pool: Executor) -> None:
        self.result = Migration()
        self._from, self._to = source.catalog.database, target.catalog.database
        self._blobs = source.storage.blobs.uncached()
        self._target = target
        self._pool = pool

    async def copy_all(self, on_progress: Callable[[int], None]) -> None:
        # First, since a visit stops a scan from reading a file: its builds must be sure to follow.
        await self._copy_table("visits")
        async for rows in _pages(self._from, "files", f"id, {_FILE_COLUMNS}", 1):
            await _until_not_swept(self._copy_files, rows)
            self.result.files += len(rows)
            on_progress(sum(row[3] for row in rows))
        async for rows in _pages(self._from, "offered_sources", _OFFER_COLUMNS, 3):
            await _until_not_swept(self._copy_offers, rows)
        await self._copy_table("uses")
        await self._copy_table("pins")
        # Only once: a later run must not bring back one that was revoked in the new store.
        if not await properties.read(self._to, _HAS_MIGRATED):
            await self._copy_table("tokens")
            await properties.write(self._to, _HAS_MIGRATED, "yes")
        query = "SELECT name, hash FROM tokens"
        differing = set(await self._from.fetch(query)) ^ set(await self._to.fetch(query))
        self.result.tokens_differing = sorted({name for name, _ in differing})

    def heal(self, digest: str) -> bool:
        target = self._target.storage.blobs.uncached()
        with contextlib.suppress(DamagedError):
            self._copy_blob(digest)
        return check_blob(target, digest) is None

    async def _copy_files(self, rows: Sequence[Any]) -> None:
        [(marks, ids)] = in_batches(row[0] for row in rows)
        digest_of = {row[0]: row[1] for row in rows}
        children = {
            table: await self._from.fetch(
                f"SELECT file, {columns} FROM {table} WHERE file IN ({marks}) ORDER BY {order}",
                *ids,
            )
            for table, (columns, order) in _OF_FILES.items()
        }
        digests = {*digest_of.values(), *(row[2] for row in children["sources"])}
        copied, gone = await self._copy_blobs(digests)
        async with self._target.catalog.referring_to(copied) as transaction:
            kept = [row[1:] for row in rows if row[1] not in gone]
            await _insert(transaction, "files", _FILE_COLUMNS, kept)
            for table, (columns, _) in _OF_FILES.items():
                await transaction.execute_many(
                    f"INSERT INTO {table} (file, {columns}) SELECT id, {_marks(columns)}"
                    " FROM files WHERE digest = ? ON CONFLICT DO NOTHING",
                    [
                        (*values, digest_of[file])
                        for file, *values in children[table]
                        if table != "sources" or values[1] not in gone
                    ],
                )

    async def _copy_offers(self, rows: Sequence[Any]) -> None:
        copied, gone = await self._copy_blobs({row[2] for row in rows})
        async with self._target.catalog.referring_to(copied) as transaction:
            kept = [row for row in rows if row[2] not in gone]
            await _insert(transaction, "offered_sources", _OFFER_COLUMNS, kept)

    async def _copy_table(self, table: str) -> None:
        columns, key_width = _STANDALONE[table]
        async for rows in _pages(self._from, table, columns, key_width):
            async with self._to.transaction() as transaction:
                await _insert(transaction, table, columns, rows)

    async def _copy_blobs(self, digests: Collection[str]) -> tuple[set[str], set[str]]:
        """Those that the target now has, and those that `gc` has taken from the source. The others
        are damaged. They get their rows, so that `verify` names their builds."""

        def copy(digest: str) -> int | None:
            with contextlib.suppress(DamagedError):
                is_there = self._target.storage.blobs.has_all([digest])
                return 0 if is_there else self._copy_blob(digest)
            return None

        loop = asyncio.get_running_loop()
        sizes = await asyncio.gather(*(loop.run_in_executor(self._pool, copy, d) for d in digests))
        failed = {digest for digest, size in zip(digests, sizes, strict=True) if size is None}
        self.result.blobs_copied += sum(map(bool, sizes))
        self.result.bytes_copied += sum(filter(None, sizes))
        return set(digests) - failed, failed - (await count_references(self._from, failed)).keys()

    def _copy_blob(self, digest: str) -> int:
        try:
            content = open_content(self._blobs, digest)
            with (
                contextlib.closing(content.reader) as reader,
                scratch_directory(self._target.storage.scratch) as directory,
            ):
                with (path := directory / digest).open("wb") as file:
                    file.writelines(reader.read(at, _CHUNK) for at in range(0, reader.size, _CHUNK))
                staged = StagedBlob(path, digest, content.size, reader.size)
                self._target.storage.blobs.publish([staged])
                return reader.size
        except OSError as error:
            raise StoreError(f"cannot copy stored file {digest}: {os_cause(error)}") from error


async def _until_not_swept(copy: Callable[[list[Any]], Awaitable[None]], rows: list[Any]) -> None:
    while True:
        with contextlib.suppress(SweptError):
            return await copy(rows)


async def _pages(
    database: Database, table: str, columns: str, key_width: int
) -> AsyncIterator[list[Any]]:
    key = ", ".join(columns.split(", ")[:key_width])
    condition, last = "", ()
    while rows := await database.fetch(
        f"SELECT {columns} FROM {table} {condition} ORDER BY {key} LIMIT {_ROWS_PER_PAGE}", *last
    ):
        yield rows
        condition, last = f"WHERE ({key}) > ({_marks(key)})", rows[-1][:key_width]


async def _insert(transaction: Transaction, table: str, columns: str, rows: Sequence[Any]) -> None:
    await transaction.execute_many(
        f"INSERT INTO {table} ({columns}) VALUES ({_marks(columns)})"
        f" ON CONFLICT {_ON_CONFLICT.get(table, 'DO NOTHING')}",
        rows,
    )


def _marks(columns: str) -> str:
    return ", ".join("?" * len(columns.split(", ")))
