"""A table's strings, stored as JSON literals so that answering only has to copy them.

String 0 is the absent one.
"""

import cython
from cython.cimports.libc.stdint import uint64_t
from msgspec.json import decode, encode

from indexer.base.arrays import Column, Sink, Vector


class StringPool:
    def __init__(self) -> None:
        self._ids = {"": 0}
        self._data = Sink()
        self._ends = Vector((0,))

    def add(self, text: str) -> uint64_t:
        index = self._ids.get(text)
        if index is None:
            index = self._ids[text] = self._ends.size
            self._data.write(encode(text))
            self._ends.push(self._data.size)
        return index

    def columns(self) -> dict[str, Column]:
        return {"strings": Column(self._data.take(), 4), "string_ends": self._ends.freeze(8)}


class Strings:
    def __init__(self, columns: dict[str, Column]) -> None:
        self._data = columns["strings"]
        self._ends = columns["string_ends"]

    def _length(self, index: uint64_t) -> uint64_t:
        start: uint64_t = self._ends.at(index - 1)
        end: uint64_t = self._ends.at(index)
        if start > end or end > self._data.length:
            raise IndexError(index)
        return end - start

    def write(self, index: uint64_t, sink: Sink) -> None:
        start: cython.p_char = cython.cast(cython.p_char, self._data.data)
        sink.copy(start + self._ends.at(index - 1), self._length(index))

    def literal(self, index: uint64_t) -> bytes:
        start: cython.p_char = cython.cast(cython.p_char, self._data.data)
        literal: bytes = (start + self._ends.at(index - 1))[: self._length(index)]
        return literal

    def text(self, index: uint64_t) -> str:
        text: str = decode(self.literal(index)) if index else ""
        return text
