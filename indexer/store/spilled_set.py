"""A set of strings that moves to a temporary file once it outgrows a few megabytes."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator

from indexer.base.errors import StoreError

_PAGE_SIZE = 2000


class SpilledSet:
    """Keeps the order in which the strings were first added."""

    def __init__(self) -> None:
        # With an empty name, SQLite makes a file only when its page cache is full, and the file
        # has no name that a crash could leave behind.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE items (item TEXT UNIQUE)")
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def update(self, items: Iterable[str]) -> None:
        with _errors():
            query = "INSERT OR IGNORE INTO items VALUES (?)"
            self._count += self._database.executemany(query, zip(items)).rowcount

    def pages(self) -> Iterator[list[str]]:
        with _errors():
            rows = self._database.execute("SELECT item FROM items ORDER BY rowid")
            while page := rows.fetchmany(_PAGE_SIZE):
                yield [item for (item,) in page]

    def close(self) -> None:
        self._database.close()


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"cannot use a temporary file in $TMPDIR or /var/tmp: {error}") from error
