"""The one way compiled code reads input bytes. Every read is checked against the bounds."""

import cython
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER
from cython.cimports.libc.stdint import int64_t, uint64_t

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource


class Cursor:
    """A position in a ByteSource, whose pages it loads as it moves.

    Two invariants make one comparison enough for a read: `pos <= end < 2**63`, and
    `_readable_end` is 0 unless the loaded page starts at or before `pos`.
    """

    def __init__(self, source: ByteSource, label: str, big_endian: cython.bint = False) -> None:
        if source.size >= 1 << 62:
            raise MalformedError(f"{label} claims an impossible size")
        self.source = source
        self.label = label
        self.big_endian = big_endian
        self.pos: uint64_t = 0
        self.end: uint64_t = source.size
        self._page_start: uint64_t = 0
        self._page_end: uint64_t = 0
        self._readable_end: uint64_t = 0

    def error(self, problem: str) -> Exception:
        return MalformedError(f"{self.label} at offset {self.pos:#x}: {problem}")

    def fork(self, offset: uint64_t) -> "Cursor":
        """An independent cursor at `offset`, with the same end."""
        other: Cursor = Cursor(self.source, self.label, self.big_endian)
        other.end = self.end
        other.seek(offset)
        return other

    def seek(self, offset: uint64_t) -> None:
        if offset > self.end:
            raise MalformedError(
                f"{self.label}: offset {offset:#x} is past the end, at {self.end:#x}"
            )
        self.pos = offset
        self._readable_end = min(self._page_end, self.end) if offset >= self._page_start else 0

    def narrow(self, length: uint64_t) -> None:
        """Allows only the next `length` bytes to be read."""
        if length > self.end - self.pos:
            raise self.error(f"a length of {length:#x} runs past the end")
        self.end = self.pos + length
        self._readable_end = min(self._readable_end, self.end)

    def skip(self, length: uint64_t) -> None:
        if length > self.end - self.pos:
            raise self.error("the data ends early")
        self.pos += length

    def _load(self, length: uint64_t) -> None:
        if length > self.end - self.pos:
            raise self.error("the data ends early")
        start, view = self.source.page(self.pos)
        if start + len(view) < self.pos + length:  # the value straddles two pages
            start, view = self.pos, memoryview(self.source.read(self.pos, length))
        self._view = memoryview(view)
        self._data = cython.cast(cython.p_uchar, PyMemoryView_GET_BUFFER(self._view).buf)
        self._page_start = start
        self._page_end = self._page_start + PyMemoryView_GET_BUFFER(self._view).len
        self._readable_end = min(self._page_end, self.end)
        if self._page_start > self.pos or self.pos + length > self._readable_end:
            self._readable_end = self._page_end = 0
            raise self.error("the data is shorter than its stated size")

    def u8(self) -> uint64_t:
        if self.pos >= self._readable_end:
            self._load(1)
        self.pos += 1
        value: uint64_t = self._data[self.pos - 1 - self._page_start]
        return value

    def uint(self, width: uint64_t) -> uint64_t:
        """An unsigned integer of 1 to 8 bytes."""
        if width == 0 or width > 8:
            raise self.error(f"an integer cannot be {width} bytes wide")
        if self.pos + width > self._readable_end:
            self._load(width)
        data: cython.p_uchar = self._data + (self.pos - self._page_start)
        self.pos += width
        value: uint64_t = 0
        index: uint64_t
        if width == 4 and not self.big_endian:  # the C compiler turns this into a single load
            value = data[0] | data[1] << 8 | data[2] << 16 | cython.cast(uint64_t, data[3]) << 24
        elif self.big_endian:
            for index in range(width):
                value = value << 8 | data[index]
        else:
            for index in range(width):
                value |= cython.cast(uint64_t, data[index]) << (8 * index)
        return value

    def sint(self, width: uint64_t) -> int64_t:
        value: uint64_t = self.uint(width)
        return cython.cast(int64_t, value << (64 - 8 * width)) >> (64 - 8 * width)

    def uleb(self) -> uint64_t:
        if self.pos < self._readable_end:  # most values take only one byte
            first: uint64_t = self._data[self.pos - self._page_start]
            if first < 0x80:
                self.pos += 1
                return first
        value: uint64_t = 0
        shift: uint64_t = 0
        while True:
            byte: uint64_t = self.u8()
            if shift < 64:  # linkers pad values with extra bytes, which carry nothing
                value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def sleb(self) -> int64_t:
        value: uint64_t = 0
        shift: uint64_t = 0
        byte: uint64_t = 0x80
        while byte & 0x80:
            byte = self.u8()
            if shift < 64:
                value |= (byte & 0x7F) << shift
            shift += 7
        if shift < 64 and byte & 0x40:
            value |= ~cython.cast(uint64_t, 0) << shift
        return cython.cast(int64_t, value)

    def take(self, length: uint64_t) -> bytes:
        start: uint64_t = self.pos
        self.skip(length)
        data: bytes
        if self.pos <= self._readable_end:
            data = self._data[start - self._page_start : self.pos - self._page_start]
        else:
            data = self.source.read(start, length)
        return data

    def skip_string(self) -> None:
        while True:
            if self.pos >= self._readable_end:
                self._load(1)
            data: cython.p_uchar = self._data
            index: uint64_t = self.pos - self._page_start
            stop: uint64_t = self._readable_end - self._page_start
            while index < stop and data[index] != 0:
                index += 1
            self.pos = self._page_start + index
            if index < stop:
                self.pos += 1
                return

    def string(self) -> bytes:
        """A NUL-terminated string, without the NUL."""
        start: uint64_t = self.pos
        self.skip_string()
        length: uint64_t = self.pos - start - 1
        self.seek(start)
        text: bytes = self.take(length)
        self.pos += 1
        return text

    def enter_unit(self) -> uint64_t:
        """Reads DWARF's initial length and narrows to it. Returns the offset size, 4 or 8."""
        length: uint64_t = self.uint(4)
        if length + 1 != cython.cast(uint64_t, 1) << 32:
            self.narrow(length)
            return 4
        self.narrow(self.uint(8))
        return 8
