"""Finds the blocks of a zlib stream, and inflates from the start of any of them (RFC 1950, 1951).

isal inflates more than twice as fast as zlib, but can neither start at a given bit nor report where
a block ends. So we put empty blocks in front of the one to start at, which fill its first byte, and
we mark a block as the stream's last to make isal stop after it.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from isal import isal_zlib

from indexer.base.source import Bytes, ByteSource
from indexer.elf.compression import ZlibError

WINDOW_SIZE = 32 * 1024
_LARGEST_BLOCK = 4 << 20
_CHUNK_SIZE = 64 * 1024
_ZLIB_HEADER_SIZE, _ADLER_SIZE = 2, 4
_STORED, _FIXED, _DYNAMIC = range(3)
# Each block costs some Python, so a stream of tiny ones is not followed beyond its first few.
_FEW_BLOCKS, _LEAST_MEAN_BLOCK_BITS = 64, 8 * 1024


class NotDivisibleError(Exception):
    """The stream is damaged, or its blocks are of no use as checkpoints."""


class Block(NamedTuple):
    bit: int  # where it starts in the stream
    window: bytes  # the content before it, as far back as it may refer
    content: bytes


def blocks(stream: ByteSource) -> Iterator[Block]:
    """The blocks are right only if the iteration ends without NotDivisibleError."""
    header = stream.read(0, min(_ZLIB_HEADER_SIZE, stream.size))
    if len(header) < 2 or header[0] & 0x8F != 8 or header[1] & 0x20 or int.from_bytes(header) % 31:
        raise NotDivisibleError
    bit, window, checksum, count = 8 * _ZLIB_HEADER_SIZE, b"", 1, 0
    held = _HeldPage(stream)
    found = _inflate_block(held.chunks(bit // 8), bit, window)
    while True:
        count += 1
        if count > _FEW_BLOCKS + bit // _LEAST_MEAN_BLOCK_BITS:
            raise NotDivisibleError
        if found is None or found[1] + _ADLER_SIZE > stream.size:
            raise NotDivisibleError
        content, end = found
        checksum = isal_zlib.adler32(content, checksum)
        yield (block := Block(bit, window, content))
        head = held.bits(bit // 8, 2) >> bit % 8
        if head & 1:
            break
        window = (window + content[-WINDOW_SIZE:])[-WINDOW_SIZE:]
        is_stored = head >> 1 & 3 == _STORED
        bit = 8 * end if is_stored else _evident_start(held.bits(end - 1, 12), end)
        if not bit or not (found := _inflate_block(held.chunks(bit // 8), bit, window)):
            bit = _end_by_trial(stream, block, end)
            found = _inflate_block(held.chunks(bit // 8), bit, window)
    if checksum != int.from_bytes(stream.read(end, _ADLER_SIZE)):
        raise NotDivisibleError


def inflate_from(stream: ByteSource, bits: range, window: bytes, size: int) -> bytes:
    """At most `size` bytes of the blocks that fill these bits. Raises ZlibError for bad ones."""
    first = bits.start // 8
    data = stream.read(first, -(-bits.stop // 8) - first)
    decoder = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS, window)
    return decoder.decompress(_lead_in(bits.start % 8, data[0]) + data[1:], size)


def _inflate_block(chunks: Iterable[Bytes], bit: int, window: bytes) -> tuple[bytes, int] | None:
    """The content of one block and the offset just after its last byte, if it is a sound one.

    `chunks` are the stream from the byte that holds `bit`.
    """
    chunks = iter(chunks)
    if not (first := next(chunks, b"")):
        return None
    lead_in = _lead_in(bit % 8, first[0] | 1 << bit % 8)
    decoder = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS, window)
    parts, room, end = [], _LARGEST_BLOCK, bit // 8 + 1 - len(lead_in)
    try:
        for chunk in chain([lead_in, first[1:]], chunks):
            parts.append(decoder.decompress(chunk, room))
            room -= len(parts[-1])
            end += len(chunk)
            if decoder.eof:
                return b"".join(filter(None, parts)), end - len(decoder.unused_data)
            if not room:
                break
    except ZlibError:
        pass
    return None


def _evident_start(ahead: int, end: int) -> int:
    """Where the next block starts, or 0 unless one of the eight possible bits stands out.

    `ahead` has the bits from the last byte of the block before. Nearly all blocks are dynamic, and
    the first code in such a header must be complete, which other bits seldom are. A wrong bit that
    even begins a sound block would fail the stream's checksum.
    """
    if any((ahead >> at ^ ahead >> at + 16) & 0xFFFF == 0xFFFF for at in (8, 16)):
        return 0  # a length and its complement, so the block may be a stored one
    likely = [
        shift
        for shift in range(1, 9)
        if ahead >> shift + 1 & 3 == _DYNAMIC and _has_complete_code(ahead >> shift)
    ]
    return 8 * (end - 1) + likely[0] if len(likely) == 1 else 0


def _has_complete_code(header: int) -> bool:
    count = 4 + (header >> 13 & 15)
    lengths = [header >> at & 7 for at in range(17, 17 + 3 * count, 3)]
    return sum([128 >> length for length in lengths if length]) == 128


def _end_by_trial(stream: ByteSource, block: Block, end: int) -> int:
    """The block's last bit is the highest one of its last byte that makes a difference to it."""
    first = block.bit // 8
    data = bytearray(stream.read(first, end - first))
    for shift in range(7, 0, -1):
        data[-1] ^= 1 << shift
        if _inflate_block([data], block.bit, block.window) != (block.content, end):
            return 8 * (end - 1) + shift + 1
    return 8 * (end - 1) + 1


class _HeldPage:
    """Spares most of the small reads around each block the way through the stream's layers."""

    def __init__(self, stream: ByteSource) -> None:
        self._stream = stream
        self._start, self._page = 0, memoryview(b"")

    def chunks(self, offset: int) -> Iterator[memoryview]:
        while offset < self._stream.size:
            if not 0 <= offset - self._start < len(self._page):
                self._start, self._page = self._stream.page(offset)
            # isal copies all of a chunk that it does not use.
            chunk = self._page[offset - self._start :][:_CHUNK_SIZE]
            offset += len(chunk)
            yield chunk

    def bits(self, offset: int, length: int) -> int:
        data: Bytes = self._page[offset - self._start :][:length]
        if offset < self._start or len(data) < length:
            data = self._stream.read(offset, min(length, self._stream.size - offset))
        return int.from_bytes(data, "little")


# Two blocks without content, as (value, width) fields. They take 10 and 91 bits.
_EMPTY_FIXED = [(_FIXED << 1, 3), (0, 7)]
_EMPTY_DYNAMIC = [
    *((_DYNAMIC << 1, 3), (0, 5), (0, 5), (14, 4)),  # 257 literal codes, 1 distance, 18 lengths
    *((int(at in (2, 17)), 3) for at in range(18)),  # one bit says "length 1" or "a run of zeros"
    *((0, 1), (1, 1), (138 - 11, 7), (1, 1), (117 - 11, 7), (0, 1), (0, 1)),  # 1, 255 zeros, 1, 1
    (1, 1),  # the end of the block
]


def _empty_blocks(odd_bits: int) -> tuple[bytes, int]:
    """The whole bytes and the remainder of empty blocks that end `odd_bits` into a byte."""
    value = length = 0
    fields = _EMPTY_DYNAMIC if odd_bits % 2 else _EMPTY_FIXED
    while length % 8 != odd_bits:
        for field, width in fields:
            value |= field << length
            length += width
        fields = _EMPTY_FIXED
    packed = value.to_bytes(length // 8 + 1, "little")
    return packed[:-1], packed[-1]


_EMPTY_BLOCKS = [_empty_blocks(odd_bits) for odd_bits in range(8)]


def _lead_in(skipped_bits: int, first_byte: int) -> bytes:
    """Stands in for a block's first byte, whose low bits belong to the block before.

    Shifting the stream instead would move the byte boundaries, to which stored blocks are padded.
    """
    whole, remainder = _EMPTY_BLOCKS[skipped_bits]
    return whole + bytes([first_byte >> skipped_bits << skipped_bits | remainder])
