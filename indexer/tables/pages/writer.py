"""Writes a page index."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import zstandard
from isal import isal_zlib

from indexer.base.errors import MalformedError
from indexer.base.source import Bytes
from indexer.elf.compression import Compressed
from indexer.tables.pages.deflate import NotDivisibleError, blocks
from indexer.tables.pages.layout import COPIED, ENTRY, MAGIC, ROW, TRAILER

# With this much content between checkpoints, their windows add about a tenth to a section. A large
# section, whose units are large too, has them twice as far apart.
_CHECKPOINT_DISTANCE = 256 * 1024
_LARGE_SECTION = 32 << 20
_COPIED_PAGE_SIZE = 32 * 1024
# Strings compress less well in small pages, but a copy above this multiple is not worth storing.
_MOST_COPY_GROWTH = 3


class PageWriter:
    """`file` starts empty, and stays so unless a section is added."""

    def __init__(self, file: BinaryIO) -> None:
        self.bytes_read = 0  # of content, also for an attempt that was taken back
        self._file = file
        self._entries = bytearray()
        self._compressor = zstandard.ZstdCompressor(level=1)

    def add_in_place(self, number: int, section: Compressed) -> bool:
        """Adds a section if that takes little room beside it, and returns whether it did."""
        if not section.is_zlib:
            return False
        # Names are read from all over their section, and one deflate block holds thousands.
        if section.name.removesuffix(".dwo").endswith("_str"):
            with self._attempt():
                self.add_copy(number, section.inflate(), _MOST_COPY_GROWTH * section.payload.size)
                return True
        with self._attempt():
            self._add_checkpoints(number, section)
            return True
        return False

    def add_copy(self, number: int, content: Iterable[Bytes], room: float = math.inf) -> None:
        rows, size = bytearray(), 0
        first = offset = self._file.tell()
        for page in _cut_into_pages(content):
            rows += ROW.pack(size, COPIED, offset, isal_zlib.crc32(page))
            offset += self._file.write(self._compressor.compress(page))
            size += len(page)
            self.bytes_read += len(page)
            if offset - first > room:
                raise NotDivisibleError
        self._end_section(number, rows + ROW.pack(size, COPIED, offset, 0))

    def finish(self) -> None:
        if entries := self._entries:
            self._file.write(entries + TRAILER.pack(len(entries), isal_zlib.crc32(entries), MAGIC))

    def _add_checkpoints(self, number: int, section: Compressed) -> None:
        rows: list[list[int]] = []
        size, distance = 0, _CHECKPOINT_DISTANCE * (2 if section.size > _LARGE_SECTION else 1)
        for bit, window, content in blocks(section.payload):
            self.bytes_read += len(content)
            if content and (not rows or size - rows[-1][0] >= distance):
                rows.append([size, bit, self._file.tell(), 0])
                self._file.write(self._compressor.compress(window))
            if content:
                rows[-1][-1] = isal_zlib.crc32(content, rows[-1][-1])
            if (size := size + len(content)) > section.size:
                break
        if size != section.size:
            raise NotDivisibleError
        rows.append([size, 8 * section.payload.size, self._file.tell(), 0])
        self._end_section(number, b"".join(ROW.pack(*row) for row in rows))

    def _end_section(self, number: int, rows: Bytes) -> None:
        self._entries += ENTRY.pack(number, self._file.tell(), len(rows), isal_zlib.crc32(rows))
        self._file.write(rows)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Takes back what was written for a section that turns out to be unsuitable."""
        start = self._file.tell()
        try:
            yield
        except (NotDivisibleError, MalformedError):
            self._file.seek(start)
            self._file.truncate()


def _cut_into_pages(content: Iterable[Bytes]) -> Iterator[Bytes]:
    rest = b""
    for chunk in content:
        view = memoryview(rest + chunk if rest else chunk)
        whole = len(view) - len(view) % _COPIED_PAGE_SIZE
        yield from (view[at : at + _COPIED_PAGE_SIZE] for at in range(0, whole, _COPIED_PAGE_SIZE))
        rest = bytes(view[whole:])
    if rest:
        yield rest
