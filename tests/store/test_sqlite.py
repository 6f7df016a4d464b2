"""What the catalog relies on in SQLite and aiosqlite."""

import asyncio
import contextlib
import fcntl
import sqlite3

import pytest

from indexer.store.catalog.drivers.sqlite import SqliteDatabase

PIN = "INSERT INTO pins VALUES (?)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "catalog.sqlite"


def with_database(path, work):
    async def main():
        database = await SqliteDatabase.open(path)
        try:
            return await work(database)
        finally:
            await database.close()

    return asyncio.run(main())


async def pin(database, *keys):
    async with database.transaction() as transaction:
        for key in keys:
            await transaction.fetch(PIN, key)


def test_a_transaction_cancelled_at_any_point_is_whole_or_absent(path):
    async def work(database):
        outcomes = set()
        for steps in range(100_000):
            task = asyncio.create_task(pin(database, f"{steps} a", f"{steps} b"))
            for _ in range(steps):
                await asyncio.sleep(0 if steps < 50 else 0.001)
            while task.cancel():  # again and again, so also during the rollback
                await asyncio.sleep(0)
            await pin(database, f"after {steps}")
            rows = await database.fetch("SELECT 1 FROM pins WHERE build_id LIKE ?", f"{steps} _")
            outcomes.add(len(rows))
            if not task.cancelled():
                break
        return outcomes

    assert with_database(path, work) == {0, 2}


def test_the_log_shrinks_after_a_long_reader(path):
    log = path.with_name(f"{path.name}-wal")

    async def work(database):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.executescript("BEGIN; SELECT * FROM pins")
            async with database.transaction() as transaction:
                await transaction.fetch("INSERT INTO properties VALUES ('x', zeroblob(20000000))")
            grown = log.stat().st_size
        for key in "ab":
            await pin(database, key)
        assert log.stat().st_size < grown

    with_database(path, work)


def test_no_other_process_may_write_until_the_commit_has_returned(path):
    async def work(database):
        with open(f"{path}-wal") as log:
            async with database.transaction():
                with pytest.raises(BlockingIOError):
                    fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)

    with_database(path, work)


def test_a_copy_with_a_rollback_journal_gets_its_log_back(path):
    with_database(path, lambda database: pin(database, "a"))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    with_database(path, lambda database: pin(database, "b"))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
