"""A catalog in PostgreSQL, shared by any number of machines.

Each transaction starts by taking its advisory locks. One of them stands for the whole catalog: most
writers share it, and a migration takes it alone. No lock or setting outlives its transaction, so a
pooler may give each one another connection. Each process polls the change log, which tells it both
of changes and of an outage.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, Self

from indexer.base.errors import StoreError, UnavailableError
from indexer.store.catalog.change_log import HeardChanges
from indexer.store.catalog.database import check_version
from indexer.store.catalog.drivers import dialect
from indexer.store.catalog.drivers.postgres_changes import ChangeReader, own_changes
from indexer.store.catalog.drivers.postgres_connector import (
    FAILURES,
    SILENCE_SECONDS,
    Connection,
    PostgresConnector,
)
from indexer.store.catalog.locks import Lock, in_order
from indexer.store.catalog.schema import MIGRATIONS, SqliteOnly

_CONNECTIONS = 8  # and one that polls
_WRITERS = 6  # so that writers that wait for locks leave some connections to lookups
_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_LOOKS = 0.002  # at whether a poll that was asked for has ended
_CURRENT_SECONDS = 1.5
_IDLE_SECONDS = 60  # firewalls silently drop connections that stay idle for long
_CATALOG_LOCK = int.from_bytes(b"SYMS", "big")
# A writer whose machine dies must not keep the others out for long.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '120s';"
    " SET LOCAL idle_in_transaction_session_timeout = '30s'"
)

log = logging.getLogger(__name__)


def _begin(locks: Iterable[Lock] | None) -> str:
    """The statements that start a transaction and take its locks, in one round trip."""
    if locks is None:
        return f"{_BEGIN}; SELECT pg_advisory_xact_lock({_CATALOG_LOCK})"
    statements = [_BEGIN, f"SELECT pg_advisory_xact_lock_shared({_CATALOG_LOCK})"]
    for subject, number, is_exclusive in in_order(locks):
        function = "pg_advisory_xact_lock" if is_exclusive else "pg_advisory_xact_lock_shared"
        statements.append(f"SELECT {function}({_CATALOG_LOCK + subject}, {number})")
    return "; ".join(statements)


class PostgresTransaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        values = map(dialect.parameter, parameters)
        return list(map(tuple, await self._connection.fetch(dialect.numbered(query), *values)))

    async def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        if values := [list(map(dialect.parameter, row)) for row in rows]:
            await self._connection.executemany(dialect.numbered(query), values)


class PostgresDatabase:
    is_shared = True

    def __init__(self, url: str, version: int) -> None:
        self._connector = PostgresConnector(url)
        self._name = self._connector.name
        self._version = version
        self._room = asyncio.Semaphore(_CONNECTIONS)
        self._writing = asyncio.Semaphore(_WRITERS)
        self._idle: list[tuple[Connection, float]] = []
        self._busy: set[Connection] = set()
        self._heard = HeardChanges()
        self._polled_at = 0.0
        self._hurry = asyncio.Event()  # cuts the pause between polls short
        self._outage: str | None = None
        self._poller: asyncio.Task[None] | None = None

    @classmethod
    async def open(
        cls, url: str, migrations: Sequence[Sequence[str]] = MIGRATIONS, *, create: bool = True
    ) -> Self:
        database = cls(url, len(migrations))
        try:
            await database._migrate(migrations, create)
        except BaseException:
            await database.close()
            raise
        database._poller = asyncio.create_task(database._poll())
        return database

    def generation(self) -> int:
        return self._heard.generation

    def has_changed(self, keys: Iterable[str], since: int) -> bool:
        return self._heard.has_changed(keys, since)

    def is_current(self) -> bool:
        return time.monotonic() - self._polled_at < _CURRENT_SECONDS

    async def catch_up(self) -> None:
        asked_at = time.monotonic()
        self._hurry.set()
        while self.is_current() and self._polled_at < asked_at:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def now(self) -> float:
        [(seconds,)] = await self.fetch("SELECT extract(epoch FROM clock_timestamp())")
        return float(seconds)

    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        async with self._connection() as connection:
            return await PostgresTransaction(connection).fetch(query, *parameters)

    fetch_long = fetch

    def peek(self, query: str, *parameters: object) -> None:
        return None

    @contextlib.asynccontextmanager
    async def transaction(
        self, locks: Iterable[Lock] | None = None
    ) -> AsyncIterator[PostgresTransaction]:
        async with self._writing, self._connection() as connection:
            await connection.execute(_begin(locks))
            version = await connection.fetchval("SELECT version FROM symserver_state")
            check_version(self._name, version, self._version)  # another node may have migrated
            transaction = PostgresTransaction(connection)
            yield transaction
            changed = await own_changes(transaction)
            await connection.execute("COMMIT")
            self._heard.note(changed)  # this process must not wait for a poll to see its own write

    async def find_damage(self) -> list[str]:
        return []  # PostgreSQL enforces references itself, and checks pages if so configured

    async def close(self) -> None:
        if self._poller is not None:
            self._poller.cancel()
            await asyncio.wait([self._poller])
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            with contextlib.suppress(*FAILURES):
                await connection.close(timeout=1)

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        """Lends a connection. After any exception the connection is dropped, which also ends its
        transaction. asyncpg's own pool would first wait for the server, which may be hanging."""
        async with self._room:
            if self._outage is not None:
                raise UnavailableError(self._outage)
            connection = self._take_idle() or await self._connector.connect()
            self._busy.add(connection)
            try:
                yield connection
            except BaseException as error:
                connection.terminate()
                if isinstance(error, FAILURES):
                    raise self._connector.store_error(error) from error
                raise
            finally:
                self._busy.discard(connection)
            self._idle.append((connection, time.monotonic()))

    def _take_idle(self) -> "Connection | None":
        while self._idle:
            connection, since = self._idle.pop()
            if not connection.is_closed() and time.monotonic() - since < _IDLE_SECONDS:
                return connection
            connection.terminate()
        return None

    async def _poll(self) -> None:
        while True:
            try:
                await self._watch()
            except (StoreError, *FAILURES) as error:
                outage = str(
                    error if isinstance(error, StoreError) else self._connector.store_error(error)
                )
            # A single lost connection is not an outage: that begins when polls have failed for a
            # while.
            if self._outage is None and not self.is_current():
                log.warning("%s", outage)
                self._outage = outage
                for connection in [*self._busy, *(each for each, _ in self._idle)]:
                    connection.terminate()  # or their queries would wait for a server that hangs
            self._polled_at = 0.0
            await asyncio.sleep(_POLL_SECONDS)

    async def _watch(self) -> None:
        connection = await self._connector.connect()
        changes = ChangeReader(self._heard)
        try:
            while True:
                self._hurry.clear()
                asked_at = time.monotonic()
                async with asyncio.timeout(SILENCE_SECONDS):
                    await changes.catch_up(PostgresTransaction(connection))
                if self._outage is not None:
                    log.info("%s is back", self._name)
                self._polled_at, self._outage = asked_at, None
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._hurry.wait()
        finally:
            connection.terminate()

    async def _migrate(self, migrations: Sequence[Sequence[str]], create: bool) -> None:
        async with self._connection() as connection:
            version = await self._stored_version(connection)
            if version == len(migrations):
                return
            if not version and not create:
                raise StoreError(f"there is no store in {self._name}: `symserver index` makes one")
            await connection.execute(_begin(None))
            # Asked again under the lock: another process may have migrated meanwhile.
            if not (version := await self._stored_version(connection)):
                await connection.execute(
                    "CREATE TABLE symserver_state AS SELECT 0 AS version, 0::BIGINT AS writes"
                )
            # Writers of the first release take no advisory lock. They queue on this table's row.
            await connection.execute("LOCK TABLE symserver_state IN EXCLUSIVE MODE")
            await connection.execute("UPDATE symserver_state SET version = $1", len(migrations))
            for migration in migrations[version:]:
                for statement in migration:
                    if not isinstance(statement, SqliteOnly):
                        await connection.execute(dialect.schema_statement(statement))
            await connection.execute("COMMIT")

    async def _stored_version(self, connection: Connection) -> int:
        # Not to_regclass(), whose cache may not know of a table that was made a moment ago.
        if not await connection.fetchval(
            "SELECT 1 FROM pg_tables"
            " WHERE tablename = 'symserver_state' AND schemaname = ANY (current_schemas(false))"
        ):
            return 0
        version: int = await connection.fetchval("SELECT version FROM symserver_state")
        check_version(self._name, version, self._version)
        return version
