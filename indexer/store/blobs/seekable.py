"""The zstd seekable format: independent frames, then a table of their sizes.

The table is a skippable frame, so any zstd decoder reads the whole file:

    0x184D2A5E, table size; per frame: stored size, content size; frame count, flags, 0x8F92EAB1

All are 32-bit little-endian but the flags, one byte. Each frame carries its own checksum. The last
one in the table is skippable too, and holds a CRC-32 of the other frames and then of their
entries. That checks a file which is sent as it lies, without decompressing it.

One more skippable frame may lie between that seal and the table. It holds an appendix, which is
what indexing has noted about the content, and then the appendix's own CRC-32.
"""

import os
import struct
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from itertools import accumulate
from typing import BinaryIO, Self

import zstandard
from isal import isal_zlib

from indexer.base.errors import DamagedError
from indexer.base.lru import LruCache
from indexer.base.source import Bytes, ByteSource, RangeReader

# A lookup decompresses whole frames for a few bytes of each. Blobs are 2% larger with this size
# than with 1 MiB frames, but a typical DWARF unit lies in only one or two frames.
FRAME_SIZE = 128 * 1024
_LARGEST_FRAME = 16 << 20
_FRAMES_PER_TASK = 8
_TASKS_IN_FLIGHT = 8
_ENTRY_OVERHEAD = 512  # the memory that a cached frame takes beyond its content

_SKIPPABLE_MAGIC, _SEEKABLE_MAGIC = 0x184D2A5E, 0x8F92EAB1
_SEAL_MAGIC, _APPENDIX_MAGIC = 0x184D2A50, 0x184D2A51
_CRC_SIZE = 4
_SEAL = struct.Struct("<III")
_PAIR = struct.Struct("<II")
_FOOTER = struct.Struct("<IBI")

_contexts = threading.local()  # zstd contexts are costly to make and not safe to share


def _compress(data: memoryview, level: int) -> list[tuple[bytes, int]]:
    if getattr(_contexts, "level", None) != level:
        _contexts.level = level
        _contexts.compressor = zstandard.ZstdCompressor(level=level, write_checksum=True)
    pieces = (data[at : at + FRAME_SIZE] for at in range(0, len(data), FRAME_SIZE))
    return [(_contexts.compressor.compress(piece), len(piece)) for piece in pieces]


def _table_frame(entries: Bytes) -> bytes:
    footer = _FOOTER.pack(len(entries) // _PAIR.size, 0, _SEEKABLE_MAGIC)
    return _PAIR.pack(_SKIPPABLE_MAGIC, len(entries) + len(footer)) + entries + footer


def add_appendix(file: BinaryIO, appendix: BinaryIO) -> None:
    """Puts all of `appendix` into a finished file that has none, unless no frame could hold it."""
    size = appendix.seek(0, os.SEEK_END) + _CRC_SIZE
    if _PAIR.size + size >= 1 << 32:
        return
    footer_at = file.seek(-_FOOTER.size, os.SEEK_END)
    count, _, _ = _FOOTER.unpack(file.read())
    entries_at = file.seek(footer_at - count * _PAIR.size)
    entries = file.read(count * _PAIR.size)
    file.seek(entries_at - _PAIR.size)
    file.write(header := _PAIR.pack(_APPENDIX_MAGIC, size))
    crc = isal_zlib.crc32(header)
    appendix.seek(0)
    while chunk := appendix.read(FRAME_SIZE):
        file.write(chunk)
        crc = isal_zlib.crc32(chunk, crc)
    file.write(crc.to_bytes(_CRC_SIZE, "little"))
    file.write(_table_frame(entries + _PAIR.pack(_PAIR.size + size, 0)))


class SeekableWriter:
    def __init__(self, file: BinaryIO, level: int, threads: Executor | None = None) -> None:
        self._file = file
        self._level = level
        self._threads = threads
        self._partial = bytearray()
        self._tasks: deque[Future[list[tuple[bytes, int]]]] = deque()
        self._table = bytearray()
        self._crc = 0

    def write(self, data: Bytes) -> None:
        view = memoryview(data)
        if self._partial:
            room = FRAME_SIZE - len(self._partial)
            self._partial += view[:room]
            view = view[room:]
            if len(self._partial) < FRAME_SIZE:
                return
            self._submit(memoryview(self._partial))
        while len(view) >= FRAME_SIZE:
            size = min(len(view) // FRAME_SIZE, _FRAMES_PER_TASK) * FRAME_SIZE
            self._submit(view[:size])
            view = view[size:]
        self._partial = bytearray(view)

    def finish(self) -> None:
        last = _compress(memoryview(self._partial), self._level)
        while self._tasks:
            self._append(self._tasks.popleft().result())
        self._append(last)
        self._append([(_SEAL.pack(_SEAL_MAGIC, 4, isal_zlib.crc32(self._table, self._crc)), 0)])
        self._file.write(_table_frame(self._table))

    def _submit(self, data: memoryview) -> None:
        if self._threads is None:
            self._append(_compress(data, self._level))
            return
        self._tasks.append(self._threads.submit(_compress, data, self._level))
        if len(self._tasks) > _TASKS_IN_FLIGHT:
            self._append(self._tasks.popleft().result())

    def _append(self, frames: list[tuple[bytes, int]]) -> None:
        for frame, size in frames:
            self._file.write(frame)
            self._crc = isal_zlib.crc32(frame, self._crc)
            self._table += _PAIR.pack(len(frame), size)


class FrameCache:
    """The most recently used frames of any number of files, and a count of the work done."""

    def __init__(self, budget: int) -> None:
        self.bytes_decompressed = 0
        self._frames: LruCache[tuple[str, int], memoryview] = LruCache(budget)
        self._lock = threading.Lock()

    def grow_to(self, budget: int) -> None:
        self._frames.capacity = max(self._frames.capacity, budget)

    def get(self, key: tuple[str, int]) -> memoryview | None:
        with self._lock:
            return self._frames.get(key)

    def put(self, key: tuple[str, int], frame: memoryview) -> None:
        with self._lock:
            self.bytes_decompressed += len(frame)
            self._frames.put(key, frame, len(frame) + _ENTRY_OVERHEAD)


class SeekableSource(ByteSource):
    """The content of a seekable file. `name` identifies it in errors and in the cache."""

    def __init__(self, reader: RangeReader, name: str, cache: FrameCache | None = None) -> None:
        self.reader = reader
        self._name = name
        self._cache = cache or FrameCache(4 * FRAME_SIZE)
        self._appendix_frame_size = 0
        stored_sizes, sizes = self._read_table()
        self._stored_starts = [0, *accumulate(stored_sizes)]
        self._starts = [0, *accumulate(sizes)]
        self.size = self._starts[-1]
        self.appendix_size = max(self._appendix_frame_size - _PAIR.size - _CRC_SIZE, 0)
        # This many of the stored bytes are a whole zstd file, which a download can send as it is.
        self.sendable_size = self._stored_starts[-1] if self.appendix_size else reader.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()

    def page(self, offset: int) -> tuple[int, memoryview]:
        index = bisect_right(self._starts, offset) - 1
        frame = self._cache.get((self._name, index))
        if frame is None:
            frame = self._decompress(index)
            self._cache.put((self._name, index), frame)
        return self._starts[index], frame

    def stream(self, offset: int, length: int) -> Iterator[memoryview]:
        self.check_range(offset, length)
        end = offset + length
        index = bisect_right(self._starts, offset) - 1
        while length and (start := self._starts[index]) < end:
            frame = self._decompress(index)
            self._cache.bytes_decompressed += len(frame)
            yield frame[max(offset - start, 0) : end - start]
            index += 1

    def check_stored(self) -> None:
        """Raises if any stored byte outside the appendix has changed, without decompressing."""
        end = self._stored_starts[-2]
        crc = self._crc_of(0, end)
        table_at = end + _SEAL.size + self._appendix_frame_size + _PAIR.size
        crc = isal_zlib.crc32(self.reader.read(table_at, (len(self._starts) - 2) * _PAIR.size), crc)
        if self.reader.read(end, _SEAL.size) != _SEAL.pack(_SEAL_MAGIC, 4, crc):
            raise self._damaged("its bytes do not match their checksum")

    def read_appendix(self, offset: int, length: int) -> bytes:
        """These bytes are not checked, since that would mean reading the whole appendix."""
        return self.reader.read(self._stored_starts[-1] + _PAIR.size + offset, length)

    def check_appendix(self) -> None:
        if self.appendix_size:
            start = self._stored_starts[-1]
            crc = self._crc_of(start, start + _PAIR.size + self.appendix_size)
            if self.read_appendix(self.appendix_size, _CRC_SIZE) != crc.to_bytes(4, "little"):
                raise self._damaged("its appendix does not match its checksum")

    def _crc_of(self, start: int, end: int) -> int:
        crc = 0
        for offset in range(start, end, FRAME_SIZE):
            crc = isal_zlib.crc32(self.reader.read(offset, min(FRAME_SIZE, end - offset)), crc)
        return crc

    def _damaged(self, cause: str) -> DamagedError:
        self.reader.forget()
        return DamagedError(f"stored file {self._name} is damaged: {cause}")

    def _decompress(self, index: int) -> memoryview:
        start, end = self._stored_starts[index : index + 2]
        size = self._starts[index + 1] - self._starts[index]
        stored = self.reader.read(start, end - start)
        if not hasattr(_contexts, "decompressor"):
            _contexts.decompressor = zstandard.ZstdDecompressor()
        try:
            header = zstandard.get_frame_parameters(stored)
            if header.content_size != size or not header.has_checksum:
                raise self._damaged(f"the header of frame {index} does not match the seek table")
            return memoryview(_contexts.decompressor.decompress(stored))
        except zstandard.ZstdError as error:
            raise self._damaged(f"frame {index}: {error}") from error

    def _read_table(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        footer_at = self.reader.size - _FOOTER.size
        if footer_at < _PAIR.size:
            raise self._damaged("it is too short to have a seek table")
        count, flags, magic = _FOOTER.unpack(self.reader.read(footer_at, _FOOTER.size))
        table_at = footer_at - (count + 1) * _PAIR.size
        if magic != _SEEKABLE_MAGIC or flags or table_at < 0:
            raise self._damaged("it does not end in a seek table")
        words = struct.unpack(
            f"<{2 * count + 2}I", self.reader.read(table_at, footer_at - table_at)
        )
        stored_sizes, sizes = words[2::2], words[3::2]
        if sizes[-2:] == (0, 0):
            self._appendix_frame_size = stored_sizes[-1]
            stored_sizes, sizes = stored_sizes[:-1], sizes[:-1]
        if (
            words[:2] != (_SKIPPABLE_MAGIC, count * _PAIR.size + _FOOTER.size)
            or sum(stored_sizes) + self._appendix_frame_size != table_at
            or (stored_sizes[-1:], sizes[-1:]) != ((_SEAL.size,), (0,))
            or not all(0 < size <= _LARGEST_FRAME for size in sizes[:-1])
        ):
            raise self._damaged("its seek table does not describe it")
        return stored_sizes, sizes
