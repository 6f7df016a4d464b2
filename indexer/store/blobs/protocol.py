"""Original files, as seekable zstd, named by the SHA-256 of their content."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple, Protocol

from indexer.base.errors import DamagedError
from indexer.base.source import Bytes, RangeReader
from indexer.store.blobs.in_place import IN_PLACE_PREFIX, InPlaceSource
from indexer.store.blobs.seekable import FrameCache, SeekableSource, SeekableWriter

BLOB_NAME = re.compile(r"[0-9a-f]{64}\.zst")
MARK_NAME = "store-id"

_WRITEBACK_STEP = 8 << 20
_WORTH_WRITEBACK = 64 << 10


class MissingBlobError(DamagedError):
    """A blob has been lost, or `gc` has deleted it since its row was read."""


class StagedBlob(NamedTuple):
    """A complete blob in a scratch directory."""

    path: Path
    digest: str
    size: int
    stored_size: int


class ListedBlob(NamedTuple):
    digest: str
    stored_size: int
    written_at: float


class Blobs(Protocol):
    """Where blobs live. Calls block, and an instance is pickled to reach the workers."""

    # If it is, every call is too slow to be made on the event loop.
    is_remote: ClassVar[bool]

    def publish(self, staged: Sequence[StagedBlob]) -> None:
        """Makes each blob durable and visible, replacing a stored one whose bytes differ."""

    def open(self, digest: str) -> RangeReader:
        """The blob's compressed bytes. Raises MissingBlobError if there is no such blob."""

    def uncached(self) -> "Blobs":
        """The same blobs, read directly and not through the node's cache."""

    def has_all(self, digests: Iterable[str]) -> bool: ...

    def pages(self) -> Iterator[list[ListedBlob]]:
        """Lists all blobs, in pages."""

    def remove(self, digests: Iterable[str]) -> None:
        """Call it only through `catalog/removal.py`, which makes sure that no row needs them."""

    def read_mark(self) -> str | None:
        """The id of the catalog that the blobs belong to: see `maintenance/pairing.py`."""

    def write_mark(self, mark: str) -> None: ...


def stage(chunks: Iterable[Bytes], path: Path, level: int, threads: Executor | None) -> StagedBlob:
    digest = hashlib.sha256()
    size = on_its_way = 0
    try:
        with path.open("wb") as file:
            writer = SeekableWriter(file, level, threads)
            for chunk in chunks:
                writer.write(chunk)
                digest.update(chunk)
                size += len(chunk)
                on_its_way = _start_writeback(file, on_its_way, _WRITEBACK_STEP)
            writer.finish()
            _start_writeback(file, on_its_way, _WORTH_WRITEBACK)
            return StagedBlob(path, digest.hexdigest(), size, file.tell())
    except BaseException:
        # On a full disk, the partial blob takes space that the job's other files need.
        path.unlink(missing_ok=True)
        raise


def _start_writeback(file: BinaryIO, start: int, least: int) -> int:
    """Has the disk begin on what follows `start`, if that is at least `least` bytes, and returns
    how far it has been told to go. The sync in `publish` then finds little left to wait for.

    Linux takes this advice as a reason to write the pages, and drops only those that are clean.
    """
    end = file.tell()
    if end - start < least:
        return start
    file.flush()
    with contextlib.suppress(OSError):  # It is only advice.
        os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
    return end


def open_content(blobs: Blobs, digest: str, cache: FrameCache | None = None) -> SeekableSource:
    """The original bytes of a blob. Use it in a `with` block, or close its `reader`."""
    reader = blobs.open(digest)
    try:
        kind = InPlaceSource if digest.startswith(IN_PLACE_PREFIX) else SeekableSource
        return kind(reader, digest, cache)
    except BaseException:
        reader.close()
        raise
