import asyncio
import contextlib
import sqlite3

import pytest

from indexer.base.errors import StoreError
from indexer.store.catalog.drivers.sqlite import SqliteDatabase
from indexer.store.catalog.schema import MIGRATIONS

NEXT = (*MIGRATIONS, ("ALTER TABLE properties ADD COLUMN note TEXT DEFAULT 'added'",))


def migrate(path, migrations, openers=1):
    async def open_one():
        await (await SqliteDatabase.open(path, migrations)).close()

    async def open_all():
        await asyncio.gather(*(open_one() for _ in range(openers)))

    asyncio.run(open_all())


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "catalog.sqlite"


def test_many_can_create_and_then_migrate_at_once(path):
    migrate(path, MIGRATIONS, openers=8)
    query(path, "INSERT INTO properties VALUES ('name', 'kept')")
    migrate(path, NEXT, openers=8)
    assert query(path, "SELECT value, note FROM properties") == [("kept", "added")]
    assert query(path, "PRAGMA user_version") == [(len(NEXT),)]


def test_a_migration_that_fails_changes_nothing(path):
    migrate(path, MIGRATIONS)
    before = query(path, "SELECT sql FROM sqlite_master")
    with pytest.raises(StoreError, match="no such table"):
        migrate(path, (*NEXT, ("DROP TABLE absent",)))
    assert query(path, "SELECT sql FROM sqlite_master") == before
    assert query(path, "PRAGMA user_version") == [(len(MIGRATIONS),)]


def test_a_newer_catalog_is_refused(path):
    migrate(path, NEXT)
    with pytest.raises(StoreError, match=f"schema version {len(NEXT)}.*upgrade symserver"):
        migrate(path, MIGRATIONS)


def test_another_programs_database_is_refused_and_untouched(path):
    query(path, "CREATE TABLE recipes (name TEXT)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="some other program"):
        migrate(path, MIGRATIONS)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(path):
    path.write_text("not a database\n" * 100)
    with pytest.raises(StoreError, match=r"catalog\.sqlite: file is not a database"):
        migrate(path, MIGRATIONS)
