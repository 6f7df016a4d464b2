"""Reads tar archives: v7, ustar, GNU and pax.

    archive  members, then two blocks of zeros; a block is 512 bytes
    member   optional extension records (long name, pax, sparse map), a header block, padded data

tarfile parses each member's headers, and no more. Left to walk the archive, it would keep every
header, copy the data several times, and take a damaged or missing header for the end.
"""

import tarfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from indexer.base.errors import MalformedError
from indexer.packages.entry import Entry, normalize_name
from indexer.packages.stream import CHUNK_SIZE, Chunk, Stream, cut_short

END_BLOCK = bytes(tarfile.BLOCKSIZE)

_WHAT = "tar archive"
_MAGICS = (tarfile.POSIX_MAGIC, tarfile.GNU_MAGIC)
# All the extension records of one member, which are held in memory.
_MAX_HEADERS_SIZE = 1 << 20
# What the catalog's integers can hold.
_MAX_MTIME = (1 << 63) - 1


def is_tar(head: bytes) -> bool:
    """Whether `head` is a tar header."""
    if head[257:265] in _MAGICS:
        return True
    # A v7 header has no magic, only its checksum: six octal digits.
    if not head[148:154].strip().isdigit():
        return False
    try:
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def read_tar(source: Stream) -> Iterator[Entry]:
    """The regular files of the archive. Hard links are left out, like other links."""
    while source.peek(len(END_BLOCK)) != END_BLOCK:
        header, end = _read_headers(source)
        if header.isreg():
            chunks = _content(source, header, end - source.position)
            mtime = int(max(0, min(header.mtime, _MAX_MTIME)))
            yield Entry(normalize_name(header.name), mtime, header.size, chunks)
        source.skip_to(end, _WHAT)
    if any(source.peek(2 * len(END_BLOCK))):
        raise _damaged("a header is blank")


class _HeaderFile:
    """The little of a file that tarfile needs to read one member's headers."""

    def __init__(self, source: Stream) -> None:
        self._source = source
        self._start = source.position

    def tell(self) -> int:
        return self._source.position - self._start

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_HEADERS_SIZE - self.tell():
            raise _damaged("a member's headers take more than 1 MiB")
        return self._source.read(size, _WHAT)


def _read_headers(source: Stream) -> tuple[tarfile.TarInfo, int]:
    """Read up to a member's data. Returns its header, and where the next member starts."""
    start = source.position
    try:
        archive = tarfile.TarFile(fileobj=cast(BinaryIO, _HeaderFile(source)))
        header = archive.next()
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
        source.check()
        raise _damaged(f"the header at byte {start} is invalid ({error})") from error
    if header is None:
        raise cut_short(_WHAT)
    end = start + archive.offset
    if header.size < 0 or end < source.position:
        raise _damaged(f"the header at byte {start} has a negative size")
    return header, end


def _content(source: Stream, header: tarfile.TarInfo, stored_size: int) -> Iterator[Chunk]:
    # The type stubs call this list bytes.
    sparse_map = cast("list[tuple[int, int]] | None", header.sparse)
    position = 0
    for offset, size in [(0, header.size)] if sparse_map is None else sparse_map:
        if size == 0:  # GNU headers fill their unused slots with zeros.
            continue
        if not (0 < size <= stored_size and position <= offset <= header.size - size):
            raise _damaged("a member's sizes disagree")
        yield from _zeros(offset - position)
        yield from source.take(size, _WHAT)
        stored_size -= size
        position = offset + size
    yield from _zeros(header.size - position)


def _zeros(size: int) -> Iterator[bytes]:
    for start in range(0, size, CHUNK_SIZE):
        yield bytes(min(CHUNK_SIZE, size - start))


def _damaged(cause: str) -> MalformedError:
    return MalformedError(f"{_WHAT} is damaged: {cause}")
