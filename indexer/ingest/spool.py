"""Keeps the members of a package in a file, because there may be too many for memory."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

Item = TypeVar("Item")

_ITEMS_IN_MEMORY = 1000


class Spool(Generic[Item]):
    """A list that can only be appended to and iterated over. A short one makes no file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._newest: list[Item] = []
        self._written = 0

    def __len__(self) -> int:
        return self._written + len(self._newest)

    def __iter__(self) -> Iterator[Item]:
        if self._written:
            with self._path.open("rb") as file:
                for items in load_all(file):
                    yield from items
        yield from self._newest

    def append(self, item: Item) -> None:
        self._newest.append(item)
        if len(self._newest) == _ITEMS_IN_MEMORY:
            with self._path.open("ab") as file:
                pickle.dump(self._newest, file)
            self._written += len(self._newest)
            self._newest = []


def load_all(file: BinaryIO) -> Iterator[Any]:
    """The values that were pickled into the file, one after another."""
    while file.read(1):
        file.seek(-1, 1)
        yield pickle.load(file)
