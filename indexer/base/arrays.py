"""Flat containers of machine integers and bytes, for loops that cannot afford objects."""

from __future__ import annotations

from collections.abc import Iterable

import cython
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy

from indexer.base.source import Bytes

# 2**64 divided by the golden ratio: multiplying by it spreads neighbouring keys apart.
_SPREAD = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
# A word whose eight bytes are each the character 0.
_ZERO_DIGITS = cython.declare(uint64_t, 0x3030303030303030)
# These keep one small quotient in each half, and in each quarter, of a word.
_HALVES = cython.declare(uint64_t, 0x0000007F0000007F)
_QUARTERS = cython.declare(uint64_t, 0x000F000F000F000F)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _eight_digits(value: uint64_t) -> uint64_t:
    """The decimal digits of a value below 10**8, one in each byte, the first in the lowest.

    Each step divides all the parts of the word at once, by a multiplication and a shift.
    """
    fours: uint64_t = value // 10_000 | value % 10_000 << 32
    hundreds: uint64_t = fours * 10486 >> 20 & _HALVES
    twos: uint64_t = hundreds | (fours - 100 * hundreds) << 16
    tens: uint64_t = twos * 103 >> 10 & _QUARTERS
    return tens | (twos - 10 * tens) << 8 | _ZERO_DIGITS


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put_decimal(text: cython.p_char, value: uint64_t) -> uint64_t:
    """Returns the number of digits. It may overwrite eight bytes even if there are fewer."""
    length: uint64_t = _digit_count(value)
    at: uint64_t = length
    while at > 8:
        at -= 1
        text[at] = ord("0") + value % 10
        value //= 10
    # A loop over the digits would end at a point that the CPU cannot predict.
    word: uint64_t = _eight_digits(value) >> 8 * (8 - at)
    text[0], text[1], text[2], text[3] = word, word >> 8, word >> 16, word >> 24
    text[4], text[5], text[6], text[7] = word >> 32, word >> 40, word >> 48, word >> 56
    return length


def _digit_count(value: uint64_t) -> uint64_t:
    if value < 1_000_000:  # adding up comparisons avoids a branch for each length
        return 1 + (value > 9) + (value > 99) + (value > 999) + (value > 9999) + (value > 99999)
    return 6 + _digit_count(value // 1_000_000)


class Column:
    """Read-only unsigned integers, 4 or 8 bytes each, in a buffer that may be a mapped file."""

    def __init__(self, buffer: Bytes, width: uint64_t) -> None:
        if width not in (4, 8):
            raise ValueError("a column is 4 or 8 bytes wide")
        self.buffer = memoryview(buffer)
        self.width = width
        self.length: uint64_t = PyMemoryView_GET_BUFFER(self.buffer).len  # in bytes
        self.size: uint64_t = self.length // width
        self.data = PyMemoryView_GET_BUFFER(self.buffer).buf

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: uint64_t) -> int:
        return self.at(index)

    def at(self, index: uint64_t) -> uint64_t:
        if index >= self.size:
            raise IndexError(index)
        if self.width == 4:
            return cython.cast(uint64_t, cython.cast(cython.p_uint, self.data)[index])
        return cython.cast(uint64_t, cython.cast(cython.p_ulonglong, self.data)[index])

    def rank(self, value: uint64_t, first: uint64_t, last: uint64_t) -> uint64_t:
        """The position after the last item `<= value` in the sorted 8-byte run [first, last)."""
        if self.width != 8 or first > last or last > self.size:
            raise IndexError(last)
        if first == last:
            return first
        items: cython.p_ulonglong = cython.cast(cython.p_ulonglong, self.data)
        count: uint64_t = last - first
        while count > 1:  # a branch on the data would be mispredicted half of the time
            half: uint64_t = count >> 1
            first += half if items[first + half] <= value else 0
            count -= half
        return first + 1 if items[first] <= value else first


class Vector:
    """A growing array of 64-bit unsigned integers."""

    def __init__(self, items: Iterable[int] = ()) -> None:
        self.data: cython.p_ulonglong = cython.NULL
        self.size: uint64_t = 0
        self._capacity: uint64_t = 0
        for item in items:
            self.push(item)

    def __dealloc__(self) -> None:
        free(self.data)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: uint64_t) -> int:
        return self.at(index)

    def _reserve(self, capacity: uint64_t) -> None:
        grown: cython.p_void = cython.NULL if capacity >> 56 else realloc(self.data, capacity * 8)
        if grown == cython.NULL:
            raise MemoryError
        self.data = cython.cast(cython.p_ulonglong, grown)
        self._capacity = capacity

    def push(self, value: uint64_t) -> None:
        if self.size == self._capacity:
            self._reserve(2 * self.size + 32)
        self.data[self.size] = value
        self.size += 1

    def at(self, index: uint64_t) -> uint64_t:
        if index >= self.size:
            raise IndexError(index)
        value: uint64_t = self.data[index]
        return value

    def put(self, index: uint64_t, value: uint64_t) -> None:
        if index >= self.size:
            raise IndexError(index)
        self.data[index] = value

    def resize(self, size: uint64_t) -> None:
        """Cuts the array, or fills it up with zeros."""
        if size > self._capacity:
            self._reserve(size)
        index: uint64_t
        for index in range(self.size, size):
            self.data[index] = 0
        self.size = size

    def order(self) -> Vector:
        """Lists the positions of the items in ascending order of value, by a stable radix sort."""
        count: uint64_t = self.size
        keys: cython.p_ulonglong = self.data
        source: Vector = Vector()
        target: Vector = Vector()
        starts: Vector = Vector()
        source.resize(count)
        target.resize(count)
        differing: uint64_t = 0
        at: uint64_t
        for at in range(count):
            source.data[at] = at
            differing |= keys[at] ^ keys[0]
        bits: uint64_t = 11 if count > 2048 else 6
        mask: uint64_t = (1 << bits) - 1
        shift: uint64_t = 0
        while shift < 64:
            if differing >> shift & mask:
                starts.size = 0
                starts.resize(mask + 2)
                places: cython.p_ulonglong = starts.data  # where each digit's next item goes
                for at in range(count):
                    places[(keys[at] >> shift & mask) + 1] += 1
                for at in range(mask):
                    places[at + 1] += places[at]
                for at in range(count):
                    digit: uint64_t = keys[source.data[at]] >> shift & mask
                    target.data[places[digit]] = source.data[at]
                    places[digit] += 1
                source, target = target, source
            shift += bits
        return source

    def pick(self, positions: Vector) -> Vector:
        """The items at these positions."""
        picked: Vector = Vector()
        picked.resize(positions.size)
        index: uint64_t
        for index in range(positions.size):
            picked.data[index] = self.at(positions.data[index])
        return picked

    def freeze(self, width: uint64_t) -> Column:
        """Copies the items into a Column. A width of 4 keeps only the low half of each."""
        column: Column = Column(bytearray(self.size * width), width)
        index: uint64_t
        if width == 4:
            for index in range(self.size):
                cython.cast(cython.p_uint, column.data)[index] = self.data[index]
        elif self.size:
            memcpy(column.data, self.data, self.size * 8)
        return column


class IntMap:
    """A hash table from integers to non-zero integers. An absent key reads as 0."""

    def __init__(self) -> None:
        self.size: uint64_t = 0
        self._bits: uint64_t = 5
        self._slots = Vector()  # key and value, alternating
        self._slots.resize(2 << self._bits)

    def _slot(self, key: uint64_t) -> uint64_t:
        slots: cython.p_ulonglong = self._slots.data
        slot: uint64_t = (key * _SPREAD) >> (64 - self._bits) << 1
        while slots[slot + 1] != 0 and slots[slot] != key:
            slot = (slot + 2) & (self._slots.size - 1)
        return slot

    def get(self, key: uint64_t) -> uint64_t:
        value: uint64_t = self._slots.data[self._slot(key) + 1]
        return value

    def clear(self) -> None:
        capacity: uint64_t = self._slots.size
        self.size = self._slots.size = 0
        self._slots.resize(capacity)

    def put(self, key: uint64_t, value: uint64_t) -> None:
        slot: uint64_t
        if (
            self.size * 4 >= self._slots.size
        ):  # the table is half full, since an entry takes two slots
            old: Vector = self._slots
            grown: Vector = Vector()
            grown.resize(old.size * 4)
            self._slots = grown
            self._bits += 2
            pair: uint64_t
            for pair in range(old.size // 2):
                if old.data[2 * pair + 1] != 0:
                    slot = self._slot(old.data[2 * pair])
                    grown.data[slot] = old.data[2 * pair]
                    grown.data[slot + 1] = old.data[2 * pair + 1]
        slot = self._slot(key)
        if self._slots.data[slot + 1] == 0:
            self.size += 1
        self._slots.data[slot] = key
        self._slots.data[slot + 1] = value


class Sink:
    """A growing byte buffer that text is written into."""

    def __init__(self) -> None:
        self._data: cython.p_char = cython.NULL
        self.size: uint64_t = 0
        self._capacity: uint64_t = 0

    def __dealloc__(self) -> None:
        free(self._data)

    def _extend(self, length: uint64_t) -> cython.p_char:
        if self.size + length >= self._capacity:
            capacity: uint64_t = 2 * (self.size + length) + 4096
            grown: cython.p_void = realloc(self._data, capacity)
            if grown == cython.NULL:
                raise MemoryError
            self._data = cython.cast(cython.p_char, grown)
            self._capacity = capacity
        self.size += length
        return self._data + (self.size - length)

    def copy(self, data: cython.p_char, length: uint64_t) -> None:
        memcpy(self._extend(length), data, length)

    def write(self, data: bytes) -> None:
        self.copy(cython.cast(cython.p_char, data), len(data))

    def decimal(self, value: uint64_t) -> None:
        start: uint64_t = self.size
        self.size = start + _put_decimal(self._extend(20), value)

    def signed_list(self, values: cython.p_ulonglong, count: uint64_t) -> None:
        """Writes a JSON list such as `[1,-1,3]`. A value with all bits set is written as -1."""
        start: uint64_t = self.size
        text: cython.p_char = self._extend(21 * count + 2)
        at: uint64_t = 0
        index: uint64_t
        for index in range(count):
            text[at] = ord(",") if index else ord("[")
            value: uint64_t = values[index]
            is_none: uint64_t = value + 1 == 0
            text[at + 1] = ord("-")
            at += 1 + is_none
            at += _put_decimal(text + at, value + 2 * is_none)
        text[at] = ord("]") if count else ord("[")
        text[at + 1] = ord("]")
        self.size = start + at + (1 if count else 2)

    def hexadecimal(self, value: uint64_t) -> None:
        length: uint64_t = 1
        while length < 16 and value >> (4 * length):
            length += 1
        digits: cython.p_char = self._extend(length)
        while length:
            length -= 1
            digit: uint64_t = value & 15
            digits[length] = digit + (ord("0") if digit < 10 else ord("a") - 10)
            value >>= 4

    def take(self) -> bytes:
        """Returns everything written so far, and empties the sink."""
        data: bytes = self._data[: self.size] if self.size else b""
        self.size = 0
        return data
