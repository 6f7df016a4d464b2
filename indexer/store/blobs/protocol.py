"""Original files, as seekable zstd, named by the SHA-256 of their content."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from indexer.base.errors import DamagedError
from indexer.base.source import Bytes, RangeReader
from indexer.store.blobs.seekable import FrameCache, SeekableSource, SeekableWriter

BLOB_NAME = re.compile(r"[0-9a-f]{64}\.zst")
MARK_NAME = "store-id"


class MissingBlobError(DamagedError):
    """Either it is lost, or `gc` has deleted it since its row was read."""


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

    is_remote: ClassVar[bool]  # then no call is quick enough for an event loop

    def publish(self, staged: Sequence[StagedBlob]) -> None:
        """Makes each blob durable and visible, replacing a stored one whose bytes differ."""

    def open(self, digest: str) -> RangeReader:
        """The blob's compressed bytes. Raises MissingBlobError if there is no such blob."""

    def uncached(self) -> "Blobs":
        """The same blobs, read from where they lie and from no copy."""

    def has_all(self, digests: Iterable[str]) -> bool: ...

    def pages(self) -> Iterator[list[ListedBlob]]:
        """Every blob, some at a time."""

    def remove(self, digests: Iterable[str]) -> None:
        """Only for `removal.py`, which knows when that is safe."""

    def read_mark(self) -> str | None:
        """Which catalog they belong to: see `pairing.py`."""

    def write_mark(self, mark: str) -> None: ...


def stage(chunks: Iterable[Bytes], path: Path, level: int, threads: Executor | None) -> StagedBlob:
    digest = hashlib.sha256()
    size = 0
    try:
        with path.open("wb") as file:
            writer = SeekableWriter(file, level, threads)
            for chunk in chunks:
                writer.write(chunk)
                digest.update(chunk)
                size += len(chunk)
            writer.finish()
            return StagedBlob(path, digest.hexdigest(), size, file.tell())
    except BaseException:
        path.unlink(missing_ok=True)  # it may have taken the room that the job's other files need
        raise


def open_content(blobs: Blobs, digest: str, cache: FrameCache | None = None) -> SeekableSource:
    """The original bytes of a blob. Close its `reader` when done."""
    reader = blobs.open(digest)
    try:
        return SeekableSource(reader, digest, cache)
    except BaseException:
        reader.close()
        raise
