"""Decodes xz files, several blocks at a time.

    file    streams, with optional zeros after each
    stream  header (magic, 2 bytes of flags, CRC32), blocks, index, footer
    block   header (its size / 4 - 1, flags, optional compressed and uncompressed sizes, filters,
            CRC32), LZMA2 chunks, padding to 4, check
    index   a zero, the number of blocks, two sizes per block, padding to 4, CRC32
    footer  CRC32, the index's size / 4 - 1, the stream's flags, 'YZ'

Blocks are independent. Each is wrapped as a stream of its own, so that liblzma verifies its header,
sizes and check. The real index and footer must then equal the ones that those blocks imply.
"""

import functools
import lzma
import struct
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from indexer.base.errors import MalformedError
from indexer.packages.decoders import (
    Decoded,
    Decompressor,
    decode_all,
    decode_one,
    decompress_some,
)
from indexer.packages.stream import HEAD_SIZE, Chunk, Stream

MAGIC = b"\xfd7zXZ\0"

_Piece = TypeVar("_Piece", bound=Chunk)

_WHAT = "xz stream"
_HAS_BOTH_SIZES = 0xC0
# A block that is decoded ahead is held whole. xz's default level writes 24 MiB, `-9` 192 MiB.
_MAX_PARALLEL_BLOCK = 64 << 20


@dataclass(frozen=True)
class _Block:
    # Must be read to the end before the next block is taken.
    as_stream: Iterator[Chunk]
    fits_in_memory: bool


def decode_xz(source: Stream, threads: int, memory: int) -> Decoded:
    """Decode every stream of `source`, holding at most `threads` + 1 decoded blocks."""
    if threads <= 1:
        yield from decode_all(source, lambda: _new_decompressor(memory), _WHAT)
        return
    # Callers often read only the first bytes, so those are decoded without starting a thread.
    head = decompress_some(_new_decompressor(memory), source.peek(8 * HEAD_SIZE), HEAD_SIZE, _WHAT)
    yield head
    repeated = len(head)
    with closing(_decode_blocks(source, threads, memory)) as chunks:
        for chunk in chunks:
            yield chunk[repeated:]
            repeated = max(0, repeated - len(chunk))


def _new_decompressor(memory: int) -> Decompressor:
    return _decompressor_class()(lzma.FORMAT_XZ, memory)


@functools.cache
def _decompressor_class() -> Callable[[int, int], Decompressor]:
    """Decoding xz is half of the work of indexing packages. The wheel of lzma-mt brings liblzma
    5.8, which takes 30% less time than the 5.4 of many systems. Its own threads are not used."""
    try:
        from lzma_mt import LZMADecompressor
    except ImportError:  # It has no wheel for this platform.
        return lzma.LZMADecompressor
    return LZMADecompressor


def _decode_blocks(source: Stream, threads: int, memory: int) -> Decoded:
    pool = ThreadPoolExecutor(threads, thread_name_prefix="xz")
    pending: deque[Future[deque[bytes]]] = deque()

    def deliver(leave: int) -> Iterator[bytes]:
        while len(pending) > leave:
            yield from _consume(pending.popleft().result())

    try:
        for block in _split(source):
            yield b""  # an empty chunk, so that the budget is charged for empty blocks too
            if block.fits_in_memory:
                compressed = deque(block.as_stream)  # Only the calling thread reads `source`.
                pending.append(pool.submit(_decode_whole, _consume(compressed), memory))
                yield from deliver(leave=threads)
            else:
                yield from deliver(leave=0)
                yield from _decode_block(block.as_stream, memory)
        yield from deliver(leave=0)
    finally:
        pool.shutdown(cancel_futures=True)


def _consume(chunks: deque[_Piece]) -> Iterator[_Piece]:
    """Frees a block's memory piece by piece, as it is used."""
    while chunks:
        yield chunks.popleft()


def _decode_block(as_stream: Iterable[Chunk], memory: int) -> Decoded:
    source = Stream(as_stream)
    yield from decode_one(source, _new_decompressor(memory), _WHAT)
    if source.peek(1):
        raise _damaged("a block ends early")


def _decode_whole(as_stream: Iterable[Chunk], memory: int) -> deque[bytes]:
    return deque(_decode_block(as_stream, memory))


def _split(source: Stream) -> Iterator[_Block]:
    while True:
        yield from _StreamSplitter(source).blocks()
        source.skip_zeros()
        if not source.peek(1):
            return


class _StreamSplitter:
    """Cuts one stream into blocks without decoding them."""

    def __init__(self, source: Stream) -> None:
        self._source = source
        self._header = source.read(12, _WHAT)
        self._flags = self._header[6:8]
        if self._header != MAGIC + self._flags + _crc32(self._flags):
            raise _damaged("its header is wrong")
        check_type = self._flags[1] & 0x0F
        self._check_size = 4 << (check_type - 1) // 3 if check_type else 0
        self._index_records = bytearray()

    def blocks(self) -> Iterator[_Block]:
        count = 0
        while (first := self._source.peek(1)) not in (b"", b"\0"):
            header = self._source.read((first[0] + 1) * 4, _WHAT)
            sizes = _declared_sizes(header)
            fits = sizes is not None and max(sizes) <= _MAX_PARALLEL_BLOCK
            yield _Block(self._as_stream(header, sizes), fits)
            count += 1
        expected = self._index_and_footer(count, bytes(self._index_records))
        if self._source.read(len(expected), _WHAT) != expected:
            raise _damaged("its index does not match its blocks")

    def _as_stream(self, header: bytes, sizes: tuple[int, int] | None) -> Iterator[Chunk]:
        source = self._source
        start = source.position
        yield self._header + header
        if sizes is None:
            uncompressed = yield from _lzma2_chunks(source)
            compressed = source.position - start
        else:
            compressed, uncompressed = sizes
            yield from source.take(compressed, _WHAT)
        yield source.read(-compressed % 4 + self._check_size, _WHAT)
        record = _varint(len(header) + compressed + self._check_size) + _varint(uncompressed)
        self._index_records += record
        yield self._index_and_footer(1, record)

    def _index_and_footer(self, count: int, records: bytes) -> bytes:
        index = b"\0" + _varint(count) + records
        index += bytes(-len(index) % 4)
        footer = struct.pack("<I", len(index) // 4) + self._flags
        return index + _crc32(index) + _crc32(footer) + footer + b"YZ"


def _declared_sizes(header: bytes) -> tuple[int, int] | None:
    """A block's compressed and uncompressed sizes, which single-threaded xz leaves out."""
    if _crc32(header[:-4]) != header[-4:]:
        raise _damaged("a block header fails its checksum")
    if header[1] & _HAS_BOTH_SIZES != _HAS_BOTH_SIZES:
        return None
    fields = iter(header[2:-4])
    return _read_varint(fields), _read_varint(fields)


def _lzma2_chunks(source: Stream) -> Generator[Chunk, None, int]:
    """Pass on a block's LZMA2 data, to find where it ends. Returns its uncompressed size."""
    total = 0
    while (control := source.read(1, _WHAT)[0]) != 0:
        is_compressed = control >= 0x80
        has_properties = control >= 0xC0
        fields = source.read(4 + has_properties if is_compressed else 2, _WHAT)
        uncompressed = stored = int.from_bytes(fields[:2], "big") + 1
        if is_compressed:
            uncompressed += (control & 0x1F) << 16
            stored = int.from_bytes(fields[2:4], "big") + 1
        total += uncompressed
        yield bytes([control]) + fields
        yield from source.take(stored, _WHAT)
    yield b"\0"
    return total


def _read_varint(fields: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 63, 7), fields, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise _damaged("a block's size is not a number")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _crc32(data: bytes) -> bytes:
    return struct.pack("<I", zlib.crc32(data))


def _damaged(cause: str) -> MalformedError:
    return MalformedError(f"{_WHAT} is damaged: {cause}")
