"""Blobs in a bucket, read by ranges through the node's cache."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import msgspec

from indexer.base.source import Bytes, RangeReader
from indexer.store.blobs.bucket import Bucket, ObjectRange
from indexer.store.blobs.protocol import (
    BLOB_NAME,
    MARK_NAME,
    ListedBlob,
    MissingBlobError,
    StagedBlob,
)
from indexer.store.cache.derived import DamagedCacheError, DerivedCache

# A block holds one or two compressed frames. A blob's last block is fetched first, which tells its
# size and nearly always includes its seek table.
_BLOCK = 128 * 1024
_MOST_BLOCKS_AHEAD = 64
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class BucketBlobs:
    is_remote: ClassVar[bool] = True
    bucket: Bucket
    cache: DerivedCache | None

    def publish(self, staged: Sequence[StagedBlob]) -> None:
        # Blobs that the bucket already has are written again. Comparing would cost more, and
        # writing also repairs a damaged one.
        paths = {_name(blob.digest): blob.path for blob in staged}
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(self.bucket.write, paths, paths.values()))

    def open(self, digest: str) -> RangeReader:
        return BucketReader(self.bucket, self.cache, _name(digest), digest[:32], digest)

    def uncached(self) -> Self:
        return replace(self, cache=None)

    def has_all(self, digests: Iterable[str]) -> bool:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return all(threads.map(self.bucket.has, map(_name, digests)))

    def pages(self) -> Iterator[list[ListedBlob]]:
        for page in self.bucket.pages("blobs"):
            named = ((each.name.rpartition("/")[2], each) for each in page)
            yield [
                ListedBlob(name[:64], each.size, each.written_at)
                for name, each in named
                if BLOB_NAME.fullmatch(name) and each.name == _name(name[:64])
            ]

    def remove(self, digests: Iterable[str]) -> None:
        self.bucket.remove(list(map(_name, digests)))

    def read_mark(self) -> str | None:
        mark = self.bucket.read(MARK_NAME)
        return None if mark is None else mark.decode(errors="replace")

    def write_mark(self, mark: str) -> None:
        self.bucket.write(MARK_NAME, mark.encode())


def _name(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}.zst"


class BucketReader:
    """Reads one version of an object. Missing blocks that lie together come in one request, and
    while reading goes straight on, each request brings twice as many as the last.

    Its cache files have keys that start with `prefix`, and errors call it `label`.
    """

    def __init__(
        self, bucket: Bucket, cache: DerivedCache | None, name: str, prefix: str, label: str
    ) -> None:
        self._bucket = bucket
        self._cache = cache
        self._name, self._prefix, self._label = name, prefix, label
        self._end, self.size, self.version = self._read_end()
        self._end_start = self.size - len(self._end)
        self._stem = f"{prefix}-{hashlib.sha256(self.version.encode()).hexdigest()[:12]}"
        # The block that was read last, and any fetched with it that the cache could not take.
        self._in_memory: dict[int, Bytes] = {}
        self._last_fetched = range(0)
        self._blocks_in_a_row = 0
        self._lock = threading.Lock()

    def read(self, offset: int, length: int) -> bytes:
        parts = []
        end = min(offset + length, self.size)
        with self._lock:
            while offset < (stop := min(end, self._end_start)):
                index, skipped = divmod(offset, _BLOCK)
                block = self._block(index, (stop - 1) // _BLOCK)
                parts.append(block[skipped : skipped + stop - offset])
                offset += len(parts[-1])
        if offset < end:
            parts.append(self._end[offset - self._end_start : end - self._end_start])
        return b"".join(parts)

    def forget(self) -> None:
        if self._cache is not None:
            self._cache.discard([self._prefix])

    def close(self) -> None:
        self._in_memory = {}

    def _read_end(self) -> ObjectRange:
        key = f"{self._prefix}-end"
        if self._cache is not None and (cached := self._cache.read(key)) is not None:
            return msgspec.msgpack.decode(cached, type=ObjectRange)
        if (piece := self._bucket.read_end(self._name, _BLOCK)) is None:
            raise MissingBlobError(f"stored file {self._label} is missing")
        if self._cache is not None:
            self._cache.keep(key, msgspec.msgpack.encode(piece))
        return piece

    def _key(self, index: int) -> str:
        return f"{self._stem}-block-{index}"

    def _block(self, index: int, last_needed: int) -> Bytes:
        if index not in self._in_memory:
            cached = self._cache.read(self._key(index)) if self._cache else None
            self._in_memory = (
                {index: cached} if cached else self._fetch(self._run(index, last_needed))
            )
        return self._in_memory[index]

    def _run(self, first: int, last_needed: int) -> range:
        goes_on = first == self._last_fetched.stop
        self._blocks_in_a_row = self._blocks_in_a_row + len(self._last_fetched) if goes_on else 0
        ahead = min(self._blocks_in_a_row, _MOST_BLOCKS_AHEAD)
        # A small cache would evict blocks that were fetched far ahead before they are read.
        if self._cache is not None:
            ahead = min(ahead, self._cache.budget() // (8 * _BLOCK))
        count = max(last_needed + 1 - first, ahead)
        stop = min(first + count, -(-self._end_start // _BLOCK))
        cached = (
            n for n in range(first + 1, stop) if self._cache and self._cache.has(self._key(n))
        )
        return range(first, next(cached, stop))

    def _fetch(self, run: range) -> dict[int, Bytes]:
        start, end = run.start * _BLOCK, min(run.stop * _BLOCK, self._end_start)
        data = self._bucket.read_range(self._name, start, end, self.version)
        if data is None or len(data) != end - start:
            self.forget()  # without the cached version, a retry sees the blob as it is now
            raise DamagedCacheError(f"stored file {self._label} has been replaced or deleted")
        self._last_fetched = run
        in_memory: dict[int, Bytes] = {}
        for index, at in zip(run, range(0, len(data), _BLOCK), strict=True):
            block = data[at : at + _BLOCK]
            is_cached = self._cache is not None and self._cache.keep(self._key(index), block)
            if index == run.start or not is_cached:
                in_memory[index] = block
        return in_memory
