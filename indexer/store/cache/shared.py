"""A node's cache, with a copy of each table and page index in the bucket for the other nodes.

Those copies only save work, so no failure of the bucket is an error here.
"""

import contextlib
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import zstandard

from indexer.base.errors import StoreError
from indexer.base.source import Bytes, RangeReader
from indexer.store.blobs.bucket import Bucket
from indexer.store.blobs.bucket_blobs import BucketReader
from indexer.store.cache.derived import FORMAT_VERSION, DerivedCache

_ROOT = f"tables/v{FORMAT_VERSION}-{sys.byteorder}"


@dataclass(frozen=True)
class SharedCache(DerivedCache):
    is_shared: ClassVar[bool] = True
    bucket: Bucket

    def read(self, key: str) -> memoryview | None:
        if (content := super().read(key)) is not None:
            return content
        with contextlib.suppress(StoreError):
            if (stored := self.bucket.read(_name(key))) is None:
                return None
            if (table := _decompress(stored)) is None:
                self.bucket.remove([_name(key)])  # so that it is built and shared again
                return None
            super().keep(key, table)
            return memoryview(table)
        return None

    def keep(self, key: str, table: Bytes) -> bool:
        is_kept = super().keep(key, table)
        with contextlib.suppress(StoreError):
            stored = zstandard.ZstdCompressor(write_checksum=True).compress(table)
            self.bucket.write(_name(key), stored)
            return True
        return is_kept

    def open_shared(self, key: str) -> RangeReader | None:
        if not self.has(key):
            with contextlib.suppress(StoreError):
                blocks = DerivedCache(self.space)
                return BucketReader(self.bucket, blocks, _name(key, ""), f"{key}-shared", key)
        return None

    def kept_among(self, keys: Collection[str]) -> set[str]:
        names = set()
        with contextlib.suppress(StoreError):
            names = set(self._names_under({key.partition("-")[0] for key in keys}))
        return {key for key in keys if _name(key) in names}

    def discard(self, prefixes: Iterable[str]) -> None:
        prefixes = list(prefixes)
        super().discard(prefixes)
        with contextlib.suppress(StoreError):
            self.bucket.remove(self._names_under({key.partition("-")[0] for key in prefixes}))

    def _share(self, key: str, path: Path) -> None:
        with contextlib.suppress(StoreError):
            self.bucket.write(_name(key, ""), path)

    def _names_under(self, stems: Iterable[str]) -> list[str]:
        pages = (page for stem in stems for page in self.bucket.pages(f"{_ROOT}/{stem}"))
        return [each.name for page in pages for each in page]


def _name(key: str, suffix: str = ".zst") -> str:
    """The hash that starts a key becomes a directory, so that one build's tables can be listed."""
    return f"{_ROOT}/{key.replace('-', '/', 1)}{suffix}"


def _decompress(stored: bytes) -> bytes | None:
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    with contextlib.suppress(zstandard.ZstdError):
        table = decompressor.decompress(stored)
        return table if decompressor.eof else None
    return None
