"""Gives numbers to the strings and frames of a compact result.

Numbers count from 1, and 0 means none. Equal content gets an equal number, so the result does not
depend on how units are spread over tables. The time goes to the CPU's cache misses, which is why
the containers here are smaller than an `IntMap` would be.
"""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Sink, Vector
from indexer.tables.frames import FrameCursor
from indexer.tables.strings import Strings

# Addresses are taken in order, so equal frames come close together and older ones can be forgotten.
# This many fit in the CPU's cache.
_FRAMES_REMEMBERED = cython.declare(uint64_t, 1800)
_RECENT_STRINGS, _RECENT_CALLERS = 8192, 1024
# A frame is packed as (function, file), (line, column) and (linkage name, caller), 32 bits each.
_FRAME_WORDS = cython.declare(uint64_t, 3)
_LOW_HALF = cython.declare(uint64_t, 0xFFFFFFFF)
# A link of an inline chain is its scope, the first two words of its frame, and its linkage name.
_LINK_WORDS = cython.declare(uint64_t, 4)
# A row of the result is function, file, line, column and caller.
_ROW_FIELDS = cython.declare(uint64_t, 5)
_MIX = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


def zeros(size: uint64_t) -> Vector:
    vector: Vector = Vector()
    vector.resize(size)
    return vector


class HashIndex:
    """Lists the numbers that may belong to a hash. The caller compares their contents."""

    def __init__(self) -> None:
        self.size: uint64_t = 0
        self._bits: uint64_t = 6
        self._slots = zeros(1 << self._bits)  # the upper half of a hash, and then its number

    def first(self, hashed: uint64_t) -> uint64_t:
        self._tag: uint64_t = hashed >> 32
        self._at: uint64_t = hashed >> (64 - self._bits)
        return self.next()

    def next(self) -> uint64_t:
        while self._slots.data[self._at]:
            slot: uint64_t = self._slots.data[self._at]
            self._at = (self._at + 1) & (self._slots.size - 1)
            if slot >> 32 == self._tag:
                return slot & _LOW_HALF
        return 0

    def add(self, number: uint64_t) -> None:
        """Adds a number for the hash whose search has just ended with 0."""
        self._slots.data[self._at] = self._tag << 32 | number
        self.size += 1
        if 2 * self.size > self._slots.size:
            self._grow()

    def clear(self) -> None:
        self.size = self._slots.size = 0
        self._slots.resize(1 << self._bits)

    def _grow(self) -> None:
        old: Vector = self._slots
        self._slots = zeros(2 * old.size)
        self._bits += 1
        index: uint64_t
        for index in range(old.size):
            if old.data[index]:
                at: uint64_t = old.data[index] >> (64 - self._bits)
                while self._slots.data[at]:
                    at = (at + 1) & (self._slots.size - 1)
                self._slots.data[at] = old.data[index]


class RecentNumbers:
    """A cache in which a key pushes out any other that has the same low bits."""

    def __init__(self, at_least: uint64_t) -> None:
        self._mask: uint64_t = 15
        while self._mask + 1 < at_least:
            self._mask = 2 * self._mask + 1
        self._pairs = zeros(2 * (self._mask + 1))

    def get(self, key: uint64_t) -> uint64_t:
        pair: cython.p_ulonglong = self._pairs.data + 2 * (key & self._mask)
        number: uint64_t = pair[1] if pair[0] == key else 0
        return number

    def put(self, key: uint64_t, number: uint64_t) -> None:
        pair: cython.p_ulonglong = self._pairs.data + 2 * (key & self._mask)
        pair[0], pair[1] = key, number


class StringNumbers:
    """A string's key has its table's place in `_tables` in the upper half, and then its index."""

    def __init__(self, address_count: uint64_t) -> None:
        self.keys = Vector()  # where each string was first seen
        self._by_content = HashIndex()
        self._by_key = RecentNumbers(min(4 * address_count, _RECENT_STRINGS))
        self._tables: list[Strings] = []
        self._table_keys: dict[Strings, int] = {}

    def use(self, table: Strings) -> None:
        """Says which table the next calls of `number` refer to."""
        if table is not self._table:
            if table not in self._table_keys:
                self._table_keys[table] = len(self._tables) << 32
                self._tables.append(table)
            self._table: Strings = table
            self.table_key: uint64_t = self._table_keys[table]

    def number(self, index: uint64_t) -> uint64_t:
        number: uint64_t = self._by_key.get(self.table_key | index)
        return number if number or not index else self._number_by_content(index)

    def _number_by_content(self, index: uint64_t) -> uint64_t:
        number: uint64_t = self._by_content.first(self._table.checksum(index))
        while number:
            key: uint64_t = self.keys.data[number - 1]
            if self._table.equals(index, self._tables[key >> 32], key & _LOW_HALF):
                break
            number = self._by_content.next()
        if not number:
            self.keys.push(self.table_key | index)
            number = self.keys.size
            self._by_content.add(number)
        self._by_key.put(self.table_key | index, number)
        return number

    def write(self, first: uint64_t, sink: Sink) -> None:
        """Writes all but the `first` strings, as items of a JSON list."""
        at: uint64_t
        for at in range(first, self.keys.size):
            if at:
                sink.write(b",")
            table: Strings = self._tables[self.keys.data[at] >> 32]
            table.write(self.keys.data[at] & _LOW_HALF, sink)


class FrameNumbers:
    """Has the frames in `words`. Unless it `keeps_all`, they go once they have been written."""

    def __init__(self, address_count: uint64_t, demangle: cython.bint) -> None:
        self.strings = StringNumbers(address_count)
        self.with_linkage_names = False
        self.keeps_all = True
        self.json: Sink | None = None  # gets each new frame, as an item of a list
        self.words = Vector()
        self.count: uint64_t = 0
        self._demangle = demangle
        self._forgotten: uint64_t = 0
        self._dropped: uint64_t = 0
        self._by_content = HashIndex()
        # The frame that a scope is inlined into. Its key is made like that of a string.
        self._callers = RecentNumbers(min(address_count, _RECENT_CALLERS))
        self._chain = Vector()
        self._row = zeros(_ROW_FIELDS)

    def of_symbol(self, table: Strings, function: uint64_t, linkage_name: uint64_t) -> uint64_t:
        self._begin(table)
        name: uint64_t = self._function(function, linkage_name)
        return self._frame(name << 32, 0, self._linkage_name(linkage_name) << 32)

    def of_chain(self, table: Strings, frame: FrameCursor) -> uint64_t:
        """Returns the number of the innermost frame."""
        self._begin(table)
        chain: Vector = self._chain
        end: uint64_t = 0
        link: cython.p_ulonglong
        # A frame's number depends on its caller's. So this walks outwards until it meets a scope
        # whose caller has a number, and then numbers the frames on the way back in.
        while True:
            if end == chain.size:
                chain.resize(end + _LINK_WORDS)
            link = chain.data + end
            end += _LINK_WORDS
            link[0] = self.strings.table_key | frame.scope
            link[1] = self._function(frame.function, frame.linkage_name) << 32
            link[1] |= self.strings.number(frame.file)
            link[2] = frame.line << 32 | frame.column
            link[3] = self._linkage_name(frame.linkage_name)
            outer: uint64_t = self._callers.get(link[0]) if frame.caller else 0
            if outer > self._forgotten or not frame.to_caller():
                break
        while end:
            end -= _LINK_WORDS
            link = chain.data + end
            self._callers.put(link[0], outer)
            outer = self._frame(link[1], link[2], link[3] << 32 | outer)
        return outer

    def row(self, number: uint64_t) -> cython.p_ulonglong:
        """A frame's fields as the result has them, where each number is one less."""
        words: cython.p_ulonglong = self._words_of(number)
        row: cython.p_ulonglong = self._row.data
        row[0], row[1] = (words[0] >> 32) - 1, (words[0] & _LOW_HALF) - 1
        row[2], row[3] = words[1] >> 32, words[1] & _LOW_HALF
        row[4] = (words[2] & _LOW_HALF) - 1
        return row

    def linkage_name_of(self, number: uint64_t) -> uint64_t:
        links: uint64_t = self._words_of(number)[2]
        return links >> 32

    def _words_of(self, number: uint64_t) -> cython.p_ulonglong:
        return self.words.data + _FRAME_WORDS * (number - 1 - self._dropped)

    def _begin(self, table: Strings) -> None:
        self.strings.use(table)
        if self._by_content.size > _FRAMES_REMEMBERED:
            self._by_content.clear()
            self._forgotten = self.count
            if not self.keeps_all:
                self._dropped = self.count
                self.words.size = 0

    def _function(self, function: uint64_t, linkage_name: uint64_t) -> uint64_t:
        return self.strings.number(function if self._demangle else linkage_name or function)

    def _linkage_name(self, index: uint64_t) -> uint64_t:
        return self.strings.number(index) if self.with_linkage_names and self._demangle else 0

    def _frame(self, names: uint64_t, place: uint64_t, links: uint64_t) -> uint64_t:
        number: uint64_t = self._by_content.first(((names * _MIX + place) * _MIX + links) * _MIX)
        while number:
            known: cython.p_ulonglong = self._words_of(number)
            if known[0] == names and known[1] == place and known[2] == links:
                return number
            number = self._by_content.next()
        self.words.push(names)
        self.words.push(place)
        self.words.push(links)
        self.count += 1
        self._by_content.add(self.count)
        if self.json is not None:
            if self.count > 1:
                self.json.write(b",")
            self.json.signed_list(self.row(self.count), _ROW_FIELDS)
        return self.count
