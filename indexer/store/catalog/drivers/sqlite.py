"""A connection to a SQLite catalog that other processes use at the same time."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import aiosqlite

from indexer.base.errors import StoreError
from indexer.store.catalog.change_log import HeardChanges
from indexer.store.catalog.database import NoRoomError, check_version
from indexer.store.catalog.drivers.sqlite_files import explain, prepare_files
from indexer.store.catalog.drivers.write_turns import write_turn
from indexer.store.catalog.locks import Lock
from indexer.store.catalog.schema import MIGRATIONS, PostgresOnly

_APPLICATION_ID = int.from_bytes(b"SYMS", "big")
# Writers queue behind one another. No transaction lasts more than a moment.
_BUSY_SECONDS = 60
# The write-ahead log grows while a reader, such as a backup, is at work. Without this limit SQLite
# would never shrink it again.
_LOG_SIZE_KEPT = 16 << 20
# On a full disk even a reader can fail, with SHMSIZE, because the log's index cannot grow.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


class SqliteTransaction:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        return list(await self._connection.execute_fetchall(query, parameters))

    async def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        await (await self._connection.executemany(query, rows)).close()


class SqliteDatabase:
    """Reads have their own connection, so they never wait behind a write that waits for a lock."""

    is_shared = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._exits = contextlib.AsyncExitStack()
        self._writing = asyncio.Lock()
        self._heard = HeardChanges()
        self._data_version: int | None = None
        self._last_change: tuple[int, str] | None = None

    @classmethod
    async def open(cls, path: Path, migrations: Sequence[Sequence[str]] = MIGRATIONS) -> Self:
        prepare_files(path)
        database = cls(path)
        try:
            with database._errors():
                await database._connect()
                await database._migrate(migrations)
        except BaseException:
            await database.close()
            raise
        return database

    def generation(self) -> int:
        # This runs on the event loop: it reads shared memory, which is faster than calling a
        # thread.
        try:
            (data_version,) = self._watcher.execute("PRAGMA data_version").fetchone()
            if data_version != self._data_version:
                self._read_changes()
                self._data_version = data_version
        except sqlite3.Error as error:
            raise self._store_error(error) from error
        return self._heard.generation

    def has_changed(self, keys: Iterable[str], since: int) -> bool:
        return self._heard.has_changed(keys, since)

    def is_current(self) -> bool:
        return True

    async def catch_up(self) -> None:
        pass  # `generation` looks for itself each time

    async def now(self) -> float:
        return time.time()

    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        with self._errors():
            return list(await self._reader.execute_fetchall(query, parameters))

    async def fetch_long(self, query: str, *parameters: object) -> list[Any]:
        with self._errors():
            async with self._open_connection() as connection:
                return list(await connection.execute_fetchall(query, parameters))

    def peek(self, query: str, *parameters: object) -> list[Any] | None:
        try:
            return self._watcher.execute(query, parameters).fetchall()
        except sqlite3.Error:
            return None  # the caller falls back on `fetch`, which reports the error

    @contextlib.asynccontextmanager
    async def transaction(
        self, locks: Iterable[Lock] | None = None
    ) -> AsyncIterator[SqliteTransaction]:
        async with self._writing, write_turn(self._path, _BUSY_SECONDS):
            with self._errors():
                try:
                    # Without IMMEDIATE, a transaction that reads and then writes fails at once if
                    # another process has written, and does not wait for its turn.
                    await self._writer.execute_fetchall("BEGIN IMMEDIATE")
                    yield SqliteTransaction(self._writer)
                    await self._writer.commit()
                except BaseException:
                    await self._writer.rollback()
                    raise

    async def find_damage(self) -> list[str]:
        try:
            errors = [text for (text,) in await self.fetch("PRAGMA integrity_check(10)")]
            orphans = await self.fetch('SELECT DISTINCT "table" FROM pragma_foreign_key_check')
        except StoreError as error:  # some damage stops the check itself
            return [str(error)]
        errors += [f"rows of {table} belong to no file" for (table,) in orphans]
        return [f"catalog {self._path}: {text}" for text in errors if text != "ok"]

    async def close(self) -> None:
        await self._exits.aclose()

    def _read_changes(self) -> None:
        """The row that was read last is read again. If it is gone, then the log has been pruned
        past it or the catalog has been restored from a backup."""
        last = self._last_change
        query = "SELECT id, key FROM changes WHERE id >= ? ORDER BY id"
        rows = self._watcher.execute(query, last[:1]).fetchall() if last else []
        if rows and rows[0] == last:
            self._heard.note([key for _, key in rows[1:]])
            self._last_change = rows[-1]
        else:
            query = "SELECT id, key FROM changes ORDER BY id DESC LIMIT 1"
            self._last_change = self._watcher.execute(query).fetchone()
            self._heard.note_gap()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._store_error(error) from error

    def _store_error(self, error: sqlite3.Error) -> StoreError:
        if getattr(error, "sqlite_errorcode", None) in _NO_ROOM:
            return NoRoomError(f"catalog {self._path}: No space left on device")
        return StoreError(f"catalog {self._path}: {explain(error, self._path)}")

    def _open_connection(self) -> aiosqlite.Connection:
        return aiosqlite.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)

    async def _connect(self) -> None:
        self._watcher = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
        self._exits.callback(self._watcher.close)
        self._writer, self._reader = [
            await self._exits.enter_async_context(self._open_connection()) for _ in range(2)
        ]
        # The watcher closes last, and so may be the one that moves the log into the file.
        self._watcher.execute("PRAGMA synchronous = FULL")
        await self._writer.execute_fetchall("PRAGMA synchronous = FULL")
        await self._writer.execute_fetchall(f"PRAGMA journal_size_limit = {_LOG_SIZE_KEPT}")
        await self._writer.execute_fetchall("PRAGMA foreign_keys = ON")

    async def _enable_wal(self) -> None:
        # The switch ignores the busy timeout when two processes create the catalog at once.
        for attempts_left in reversed(range(_BUSY_SECONDS * 20)):
            try:
                await self._writer.execute_fetchall("PRAGMA journal_mode = WAL")
                await self._writer.execute_fetchall("PRAGMA user_version")  # opens the log
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or not attempts_left:
                    raise
                await asyncio.sleep(0.05)

    async def _migrate(self, migrations: Sequence[Sequence[str]]) -> None:
        version = await self._version(SqliteTransaction(self._reader), len(migrations))
        await self._enable_wal()  # a restored copy is up to date, but is not in that mode
        if version == len(migrations):
            return
        async with self.transaction() as transaction:
            # Asked again under the lock: another process may have migrated meanwhile.
            for migration in migrations[await self._version(transaction, len(migrations)) :]:
                for statement in migration:
                    if not isinstance(statement, PostgresOnly):
                        await transaction.fetch(statement)
            await transaction.fetch(f"PRAGMA application_id = {_APPLICATION_ID}")
            await transaction.fetch(f"PRAGMA user_version = {len(migrations)}")

    async def _version(self, connection: SqliteTransaction, newest: int) -> int:
        [(version, application, tables)] = await connection.fetch(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        )
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is a database of some other program")
        check_version(f"catalog {self._path}", version, newest)
        return int(version)
