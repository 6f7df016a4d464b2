"""Divides work among processes that have set out to do the same, such as scanning one tree.

Each process lists the work by itself, and all give a piece the same name. A process takes a lease
on a piece when it has a free worker, and renews the lease while it works. It waits for the pieces
that others have leased, and takes over any whose lease expires. A piece may therefore be done
twice, which must be harmless.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from typing import TypeVar

from indexer.base.errors import StoreError
from indexer.store.catalog.database import Database, fetch_in
from indexer.store.catalog.locks import Subject, exclusive

Piece = TypeVar("Piece")

_POLL_SECONDS = 0.5
_SECONDS_KEPT = 86400
# Changes of leases take turns, since each is a statement or two. No writer of builds waits for one.
_LOCKS = exclusive(Subject.LEASES)


class WorkQueue:
    """The base class is for a process that works alone: it does every piece itself."""

    async def share(
        self, pieces: Mapping[str, Piece], work: Callable[[list[Piece]], Awaitable[None]]
    ) -> list[Piece]:
        """Returns once every piece is done, with those that other processes did."""
        await work(list(pieces.values()))
        return []


class _LeasedQueue(WorkQueue):
    def __init__(self, database: Database, lease_time: float, at_once: int, since: float) -> None:
        self._database = database
        self._lease_time = lease_time
        self._turns = asyncio.Semaphore(at_once)
        self._since = since  # what was finished earlier belongs to another pass
        self._holder = secrets.token_hex(8)

    async def share(
        self, pieces: Mapping[str, Piece], work: Callable[[list[Piece]], Awaitable[None]]
    ) -> list[Piece]:
        waiting, done_by_others = list(pieces), []
        while True:
            async with self._turns:
                mine, waiting, finished = await self._claim(waiting)
                if mine:
                    await work([pieces[name] for name in mine])
                    await self._finish(mine)
            done_by_others += [pieces[name] for name in finished]
            if not waiting:
                return done_by_others
            await asyncio.sleep(_POLL_SECONDS)

    async def keep_renewed(self) -> None:
        while True:
            await asyncio.sleep(self._lease_time / 3)
            # The work will run into the same error, and report it.
            with contextlib.suppress(StoreError):
                await self._hold_for(self._lease_time)

    async def leave(self) -> None:
        """Releases the unfinished pieces, so that others need not wait for their leases to
        expire."""
        with contextlib.suppress(StoreError):
            await self._hold_for(0)

    async def _claim(self, names: Collection[str]) -> tuple[list[str], list[str], list[str]]:
        """Leases the free pieces. Returns them, those leased by others, and those others
        finished."""
        now = await self._database.now()
        leased, finished = [], []
        async with self._database.transaction(_LOCKS) as transaction:
            query = "SELECT name, ends_at, is_finished FROM leases WHERE name IN ({})"
            for name, ends_at, is_finished in await fetch_in(transaction, query, names):
                if is_finished and ends_at >= self._since:
                    finished.append(name)
                elif not is_finished and ends_at > now:
                    leased.append(name)
            taken = {*leased, *finished}
            mine = [name for name in names if name not in taken]
            await transaction.execute_many(
                "INSERT INTO leases (name, holder, ends_at, is_finished) VALUES (?, ?, ?, 0)"
                " ON CONFLICT (name) DO UPDATE"
                " SET holder = excluded.holder, ends_at = excluded.ends_at, is_finished = 0",
                [(name, self._holder, now + self._lease_time) for name in mine],
            )
        return mine, leased, finished

    async def _finish(self, names: Collection[str]) -> None:
        now = await self._database.now()
        async with self._database.transaction(_LOCKS) as transaction:
            await transaction.execute_many(
                "UPDATE leases SET is_finished = 1, ends_at = ? WHERE name = ?",
                [(now, name) for name in names],
            )

    async def _hold_for(self, seconds: float) -> None:
        now = await self._database.now()
        async with self._database.transaction(_LOCKS) as transaction:
            await transaction.fetch(
                "UPDATE leases SET ends_at = ? WHERE holder = ? AND is_finished = 0",
                *(now + seconds, self._holder),
            )


@contextlib.asynccontextmanager
async def open_queue(
    database: Database, lease_time: float, at_once: int
) -> AsyncIterator[WorkQueue]:
    """Opens the queue for one pass, in which up to `at_once` calls of `share` work at a time."""
    if not database.is_shared:
        yield WorkQueue()
        return
    now = await database.now()
    async with database.transaction(_LOCKS) as transaction:
        await transaction.fetch("DELETE FROM leases WHERE ends_at < ?", now - _SECONDS_KEPT)
    queue = _LeasedQueue(database, lease_time, at_once, now)
    renewal = asyncio.create_task(queue.keep_renewed())
    try:
        yield queue
    finally:
        renewal.cancel()
        await asyncio.wait([renewal])
        await queue.leave()
