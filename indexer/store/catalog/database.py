"""All that the catalog's queries need of a database. Parameters are marked with `?`."""

import contextlib
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar

from indexer.base.errors import StoreError, UnavailableError
from indexer.store.catalog.locks import Lock

Key = TypeVar("Key")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_KEYS_PER_QUERY = 500
_DEADLOCK_RETRIES = 5
# An entry of PostgreSQL's indexes holds 2,704 bytes, and some hold two paths.
LONGEST_PATH = 1280


class NoRoomError(StoreError):
    """The database's disk is full. Nothing was changed, so the work can be tried again."""


class DeadlockError(UnavailableError):
    """The database undid this transaction, because it and another waited for each other's rows."""


class Reader(Protocol):
    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        """Runs one statement, and returns its rows as tuples."""


class Transaction(Reader, Protocol):
    async def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...


class Database(Reader, Protocol):
    """Shared by any number of processes. Every method may raise StoreError."""

    is_shared: bool  # by several machines

    def generation(self) -> int:
        """A number that rises when any process changes a build or a token. Cheap enough for
        every request."""

    def has_changed(self, keys: Iterable[str], since: int) -> bool:
        """Whether the files under one of these build-ids or aliases may have changed between the
        generation `since` and the one that `generation` last returned."""

    def is_current(self) -> bool:
        """Returns False while `generation` may not reflect the latest writes, as in an outage."""

    async def catch_up(self) -> None:
        """Returns once `generation` reflects every write so far, or an outage has begun."""

    async def now(self) -> float:
        """Unix time by a clock that all its users share."""

    async def fetch_long(self, query: str, *parameters: object) -> list[Any]:
        """`fetch` for a query that reads a whole table. No lookup waits behind it."""

    def peek(self, query: str, *parameters: object) -> list[Any] | None:
        """Like `fetch`, but blocking, for a quick lookup in an index. Returns None if the database
        cannot answer without waiting."""

    def transaction(
        self, locks: Iterable[Lock] | None = None
    ) -> contextlib.AbstractAsyncContextManager[Transaction]:
        """Without `locks`, no other transaction is open meanwhile, in any process.

        With them, even with none, others may commit between its statements unless their locks
        conflict. One that writes several rows then needs `retry_on_deadlock`.
        """

    async def find_damage(self) -> list[str]:
        """Reads the whole database, and returns what is wrong with its structure."""

    async def close(self) -> None: ...


def retry_on_deadlock(
    write: Callable[Arguments, Coroutine[Any, Any, Result]],
) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
    """Decorates a function that can safely run again after its transaction was undone."""

    @functools.wraps(write)
    async def retrying(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for _ in range(_DEADLOCK_RETRIES):
            with contextlib.suppress(DeadlockError):
                return await write(*arguments, **options)
        return await write(*arguments, **options)

    return retrying


class LongReader:
    """A `Reader` for queries that may read a great many rows. No lookup waits behind them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch(self, query: str, *parameters: object) -> list[Any]:
        return await self._database.fetch_long(query, *parameters)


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
