"""A table's strings, stored as JSON literals so that answering only has to copy them.

String 0 is empty, and stands for a name or file that is unknown.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcmp, memcpy
from msgspec.json import decode, encode

from indexer.base.arrays import Column, Sink, Vector

_MIX = cython.declare(uint64_t, 0xFF51AFD7ED558CCD)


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

    def checksum(self, index: uint64_t) -> uint64_t:
        text: cython.p_char = cython.cast(cython.p_char, self._data.data) + self._ends.at(index - 1)
        length: uint64_t = self._length(index)
        total: uint64_t = length
        at: uint64_t = 0
        while at < length:
            word: uint64_t = 0
            if length >= 8:  # the last word overlaps the one before it
                memcpy(cython.address(word), text + min(at, length - 8), 8)
            else:
                memcpy(cython.address(word), text, length)
            total = (total ^ word ^ total >> 29) * _MIX
            at += 8
        return total

    def equals(self, index: uint64_t, other: Strings, other_index: uint64_t) -> cython.bint:
        ours: cython.p_char = cython.cast(cython.p_char, self._data.data) + self._ends.at(index - 1)
        theirs: cython.p_char = cython.cast(cython.p_char, other._data.data)
        length: uint64_t = self._length(index)
        if length != other._length(other_index):
            return False
        return memcmp(ours, theirs + other._ends.at(other_index - 1), length) == 0

    def literal(self, index: uint64_t) -> bytes:
        start: cython.p_char = cython.cast(cython.p_char, self._data.data)
        literal: bytes = (start + self._ends.at(index - 1))[: self._length(index)]
        return literal

    def text(self, index: uint64_t) -> str:
        text: str = decode(self.literal(index)) if index else ""
        return text
