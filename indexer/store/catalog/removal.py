"""Keeps `gc` from removing a blob for which another process is about to add a row.

On one machine, both look at the blobs only while they hold the catalog's lock. That does not work
across machines: a process can lose its locks while its request to the bucket is still on its way,
and thousands of requests would hold them for too long.

There, `gc` first commits a notice for each blob, which lasts until the removal is over. A writer
checks that its blobs exist, and then, in its transaction, that none had a notice during that check.
The locks on the digests make `gc` see either the writer's rows, or the writer see the notice.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from indexer.base.errors import StoreError
from indexer.store.blobs.protocol import Blobs
from indexer.store.catalog.database import (
    Database,
    Reader,
    Transaction,
    fetch_in,
    retry_on_deadlock,
)
from indexer.store.catalog.locks import Lock, Subject, exclusive, keeping
from indexer.store.catalog.retention import count_references

# The notice of a `gc` that dies expires after _NOTICE_SECONDS. A removal must start within
# _SECONDS_TO_START, so that its requests have ended or timed out before the notice expires.
_NOTICE_SECONDS = 120
_SECONDS_TO_START = 30
_SECONDS_KEPT = 86400
_POLL_SECONDS = 0.25


class SweptError(StoreError):
    """`gc` removed a blob after it was written and before its row was. Write it again and retry."""

    def __init__(self, message: str = "a file was collected while it was being stored") -> None:
        super().__init__(message)


@contextlib.asynccontextmanager
async def referring_to(
    database: Database, blobs: Blobs, digests: Collection[str], locks: Iterable[Lock] | None = None
) -> AsyncIterator[Transaction]:
    """A transaction in which these published blobs are sure to exist, and to stay until it ends.
    `locks` are as for `Database.transaction`, and need not cover the blobs."""
    if locks is not None:
        locks = keeping(digests).union(locks)
    if not digests or not _needs_notices(database, blobs):
        async with database.transaction(locks) as transaction:
            if digests and not await asyncio.to_thread(blobs.has_all, digests):
                raise SweptError
            yield transaction
        return
    while await _noticed(database, digests, checked_at := await database.now()):
        await asyncio.sleep(_POLL_SECONDS)
    if not await asyncio.to_thread(blobs.has_all, digests):
        raise SweptError
    async with database.transaction(locks) as transaction:
        if await _noticed(transaction, digests, checked_at):
            raise SweptError
        yield transaction


async def remove_unused(database: Database, blobs: Blobs, digests: Collection[str]) -> set[str]:
    """Removes the blobs that no row refers to, and returns their digests."""
    if _needs_notices(database, blobs):
        return await _remove_with_notice(database, blobs, digests)
    async with database.transaction() as transaction:
        unused = set(digests) - (await count_references(transaction, digests)).keys()
        # Leaving this block waits for the thread, so that even when the task is cancelled no blob
        # is removed after the lock is given up.
        with ThreadPoolExecutor(1) as thread:
            await asyncio.wrap_future(thread.submit(blobs.remove, unused))
    return unused


def _needs_notices(database: Database, blobs: Blobs) -> bool:
    return database.is_shared or blobs.is_remote


async def _remove_with_notice(
    database: Database, blobs: Blobs, digests: Collection[str]
) -> set[str]:
    started, now = time.time(), await database.now()
    unused = await _start_notices(database, digests, now)

    def remove() -> None:
        if time.time() - started > _SECONDS_TO_START:
            raise StoreError("gc was held up for too long to remove files safely")
        blobs.remove(unused)

    await asyncio.to_thread(remove)
    await _end_notices(database, unused)
    return unused


@retry_on_deadlock
async def _start_notices(database: Database, digests: Collection[str], now: float) -> set[str]:
    """Gives notice for the blobs that no row refers to, and returns their digests."""
    async with database.transaction(exclusive(Subject.FILE, digests)) as transaction:
        await transaction.fetch("DELETE FROM removals WHERE ends_at < ?", now - _SECONDS_KEPT)
        unused = set(digests) - (await count_references(transaction, digests)).keys()
        unused -= await _noticed(transaction, unused, now)  # another `gc` is removing these
        await _give_notice(transaction, unused, now + _NOTICE_SECONDS)
    return unused


async def _end_notices(database: Database, digests: Collection[str]) -> None:
    now = await database.now()
    # While a notice lasts, nobody else writes its row.
    async with database.transaction(locks=()) as transaction:
        await _give_notice(transaction, digests, now)


async def _give_notice(transaction: Transaction, digests: Collection[str], ends_at: float) -> None:
    await transaction.execute_many(
        "INSERT INTO removals (digest, ends_at) VALUES (?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET ends_at = excluded.ends_at",
        [(digest, ends_at) for digest in digests],
    )


async def _noticed(reader: Reader, digests: Collection[str], since: float) -> set[str]:
    query = "SELECT digest FROM removals WHERE ends_at >= ? AND digest IN ({})"
    rows = await fetch_in(reader, query, digests, since)
    return {digest for (digest,) in rows}
