"""All that the catalog's queries need of a database. Parameters are marked with `?`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from indexer.base.errors import StoreError

Key = TypeVar("Key")

_KEYS_PER_QUERY = 500
# An entry of PostgreSQL's indexes holds 2,704 bytes, and some hold two paths.
LONGEST_PATH = 1280


class NoRoomError(StoreError):
    """The database's disk is full. Nothing was changed, so the work can be tried again."""


class Reader(Protocol):
    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        """Runs one statement, and returns its rows as tuples."""


class Transaction(Reader, Protocol):
    async def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...


class Database(Reader, Protocol):
    """Shared by any number of processes. Every method may raise StoreError."""

    is_shared: bool  # by several machines

    def generation(self) -> int:
        """A number that changes with any process's write. Cheap enough for every request."""

    def is_current(self) -> bool:
        """Returns False while `generation` may not reflect the latest writes, as in an outage."""

    async def now(self) -> float:
        """Unix time by a clock that all its users share."""

    async def fetch_long(self, query: str, *parameters: object) -> list[Any]:
        """`fetch` for a query that reads a whole table. No lookup waits behind it."""

    def peek(self, query: str, *parameters: object) -> list[Any] | None:
        """Like `fetch`, but blocking, for a quick lookup in an index. Returns None if the database
        cannot answer without waiting."""

    def transaction(
        self, *, changes_answers: bool = True
    ) -> AbstractAsyncContextManager[Transaction]:
        """Only one transaction is open at a time, among all processes.

        Pass `changes_answers=False` for bookkeeping that no client can see. Such a write need not
        change the generation, so servers may keep what they have cached.
        """

    async def find_damage(self) -> list[str]:
        """Reads the whole database, and returns what is wrong with its structure."""

    async def close(self) -> None: ...


def check_version(catalog: str, version: int, newest: int) -> None:
    if version > newest:
        raise StoreError(
            f"{catalog} has schema version {version}, and this symserver knows versions up to"
            f" {newest}: upgrade symserver"
        )


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


def in_batches(keys: Iterable[Key]) -> Iterator[tuple[str, list[Key]]]:
    """The keys in groups that one IN clause can take, each with its placeholders."""
    listed = list(keys)
    for start in range(0, len(listed), _KEYS_PER_QUERY):
        batch = listed[start : start + _KEYS_PER_QUERY]
        yield placeholders(len(batch)), batch


async def fetch_in(reader: Reader, query: str, keys: Iterable[object], *first: object) -> list[Any]:
    """Runs a query that has `IN ({})` for any number of keys. `first` are its other parameters,
    which must come before the keys."""
    rows = []
    for marks, batch in in_batches(keys):
        rows += await reader.fetch(query.format(marks), *first, *batch)
    return rows


def at_or_below(column: str) -> str:
    """A condition on a path, whose parameters `bounds_of` gives."""
    return f"{column} >= ? AND {column} < ? AND ({column} = ? OR {column} >= ?)"


def bounds_of(root: str) -> tuple[bytes, ...]:
    stem = os.fsencode(root).rstrip(b"/")
    return stem, stem + b"0", stem, stem + b"/"  # "0" is the character after "/"
