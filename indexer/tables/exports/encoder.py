"""The cursor's counterpart: writes integers as DWARF and GSYM store them."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from indexer.base.errors import LimitError
from indexer.base.source import Bytes


class Encoder:
    def __init__(self, big_endian: cython.bint = False) -> None:
        self.big_endian = big_endian
        self.data = bytearray()
        # The offset and width of each address, which a relocatable file has to relocate.
        self.address_sites: list[tuple[int, int]] = []

    def size(self) -> uint64_t:
        return len(self.data)

    def u8(self, value: uint64_t) -> None:
        self.data.append(value & 0xFF)

    def uint(self, value: uint64_t, width: uint64_t) -> None:
        index: uint64_t
        for index in range(width):
            self.u8(value >> 8 * (width - 1 - index if self.big_endian else index))

    def patch(self, offset: uint64_t, value: uint64_t, width: uint64_t) -> None:
        index: uint64_t
        for index in range(width):
            shift: uint64_t = 8 * (width - 1 - index if self.big_endian else index)
            self.data[offset + index] = value >> shift & 0xFF

    def address(self, value: uint64_t, width: uint64_t) -> None:
        self.address_sites.append((self.size(), width))
        self.uint(value, width)

    def uleb(self, value: uint64_t) -> None:
        while value >= 0x80:
            self.u8(value | 0x80)
            value >>= 7
        self.u8(value)

    def sleb(self, value: int64_t) -> None:
        while not -0x40 <= value < 0x40:
            self.u8(value | 0x80)
            value >>= 7
        self.u8(value & 0x7F)

    def write(self, data: Bytes) -> None:
        self.data += data

    def open_length(self) -> uint64_t:
        """Leaves room for the 32-bit length of what follows, for `close_length` to fill in."""
        self.uint(0, 4)
        return self.size() - 4

    def close_length(self, offset: uint64_t) -> None:
        if self.size() >> 31:
            raise LimitError("a part of the file would be larger than 2 GiB")
        self.patch(offset, self.size() - offset - 4, 4)

    def take(self) -> bytes:
        """Returns everything written so far, and empties the encoder."""
        data: bytes = bytes(self.data)
        self.data = bytearray()
        return data
