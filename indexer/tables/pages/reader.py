"""Reads sections through a page index. Whatever is taken from the index is checked."""

from bisect import bisect_right
from collections.abc import Callable

import zstandard
from isal import isal_zlib

from indexer.base.errors import DamagedError
from indexer.base.source import ByteSource
from indexer.elf.compression import ZlibError
from indexer.store.blobs.seekable import FrameCache
from indexer.tables.pages.deflate import WINDOW_SIZE, inflate_from
from indexer.tables.pages.layout import COPIED, ENTRY, MAGIC, ROW, TRAILER


class DamagedPagesError(DamagedError):
    """The index is at fault and not the section, so a new index will help."""

    def __init__(self, message: str = "the page index of a compressed section is damaged") -> None:
        super().__init__(message)


class PageIndex:
    """`read` takes an offset and a length within the `size` bytes of the index."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size = read, size
        end = size - TRAILER.size
        length, checksum, magic = TRAILER.unpack(self.read(end, TRAILER.size))
        if magic != MAGIC or length % ENTRY.size:
            raise DamagedPagesError
        entries = ENTRY.iter_unpack(self._checked(end - length, length, checksum))
        self._places = {number: place for number, *place in entries}

    def __contains__(self, number: int) -> bool:
        return number in self._places

    def rows(self, number: int) -> bytes:
        if number not in self._places:
            raise DamagedPagesError
        return self._checked(*self._places[number])

    def read(self, offset: int, length: int) -> bytes:
        is_inside = 0 <= offset <= offset + length <= self._size
        if not is_inside or len(data := self._read(offset, length)) != length:
            raise DamagedPagesError
        return data

    def _checked(self, offset: int, length: int, checksum: int) -> bytes:
        if isal_zlib.crc32(data := self.read(offset, length)) != checksum:
            raise DamagedPagesError
        return data


class PagedSection(ByteSource):
    """The content of section `number`, whose zlib `stream` the checkpoints point into.

    `name` identifies the section in `cache`. If the index proves damaged, `replace` is asked for
    another source of the same content.
    """

    def __init__(
        self,
        index: PageIndex,
        number: int,
        stream: ByteSource,
        name: str,
        cache: FrameCache,
        replace: Callable[[], ByteSource] | None = None,
    ) -> None:
        self._index, self._stream, self._cache, self._replace = index, stream, cache, replace
        rows = index.rows(number)
        self._rows = list(ROW.iter_unpack(rows))
        self._starts = [row[0] for row in self._rows]
        self.size = self._starts[-1]
        # Two indexes of one section may divide it differently, and must not share pages.
        self._name = f"{name}-{isal_zlib.crc32(rows)}"
        self._decompressor = zstandard.ZstdDecompressor()

    def page(self, offset: int) -> tuple[int, memoryview]:
        number = bisect_right(self._starts, offset) - 1
        content = self._cache.get((self._name, number))
        if content is None:
            try:
                content = memoryview(self._decompress(number))
            except DamagedPagesError:
                if self._replace is None:
                    raise
                return self._replace().page(offset)
            self._cache.put((self._name, number), content)
        return self._starts[number], content

    def _decompress(self, number: int) -> bytes:
        start, bit, piece_start, checksum = self._rows[number]
        end, end_bit, piece_end, _ = self._rows[number + 1]
        piece = self._index.read(piece_start, piece_end - piece_start)
        expected = end - start if bit == COPIED else min(start, WINDOW_SIZE)
        try:
            if zstandard.frame_content_size(piece) != expected:
                raise DamagedPagesError
            content = self._decompressor.decompress(piece)
            if bit != COPIED:
                self._cache.bytes_decompressed += len(content)
                content = inflate_from(self._stream, range(bit, end_bit), content, end - start)
        except (zstandard.ZstdError, ZlibError) as error:
            raise DamagedPagesError from error
        if len(content) != end - start or isal_zlib.crc32(content) != checksum:
            raise DamagedPagesError
        return content
