"""The cache of files that can be rebuilt: inflated sections, unit maps, lookup tables.

A file is its content, then a CRC-32 of each page, then the content's size and a magic number.
Nothing is synced: a file that a crash tore fails its checksums, and is rebuilt like any other.
"""

import contextlib
import mmap
import os
import re
import struct
import sys
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from isal import isal_zlib

from indexer.base.errors import DamagedError
from indexer.base.source import Bytes, ByteSource
from indexer.store.scratch import scratch_directory

# Part of every name. Raise it whenever a derived file's layout or any answer in one changes.
FORMAT_VERSION = 1

_OWN_NAME = re.compile(r"\.v[0-9]")
_PAGE_SIZE = 256 * 1024
_PAGES_RESIDENT = 160
_TRAILER = struct.Struct("<Q8s")
_MAGIC = b"symsrv" + sys.byteorder[0].encode() + b"\n"  # tables are in the writer's byte order

# Bytes that this process has added to each cache since it last checked the budget.
_unchecked_bytes: dict[Path, int] = {}


class DerivedFile(ByteSource):
    """Checks each page when it is first read. Damage removes the file and raises."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            # A small file is read whole, because a memory map would use up a file descriptor.
            is_small = os.fstat(file.fileno()).st_size <= _PAGE_SIZE
            whole = memoryview(
                file.read() if is_small else mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            )
        if len(whole) < _TRAILER.size:
            raise self._discard()
        self.size, magic = _TRAILER.unpack(whole[-_TRAILER.size :])
        pages = -(-self.size // _PAGE_SIZE)
        if magic != _MAGIC or self.size + 4 * pages + _TRAILER.size != len(whole):
            raise self._discard()
        self._content = whole[: self.size]
        self._checksums = whole[self.size : -_TRAILER.size].cast("I")
        self._checked = bytearray(pages)
        self._pages_read = 0

    def page(self, offset: int) -> tuple[int, memoryview]:
        index = offset // _PAGE_SIZE
        start = index * _PAGE_SIZE
        data = self._content[start : start + _PAGE_SIZE]
        if not self._checked[index]:
            if isal_zlib.crc32(data) != self._checksums[index]:
                raise self._discard()
            self._checked[index] = True
            self._pages_read += 1
            # A pass over a large section would otherwise end with all of it resident.
            if self._pages_read % _PAGES_RESIDENT == 0 and isinstance(data.obj, mmap.mmap):
                data.obj.madvise(mmap.MADV_DONTNEED)
        return start, data

    def whole(self) -> memoryview:
        for offset in range(0, self.size, _PAGE_SIZE):
            self.page(offset)
        return self._content

    def _discard(self) -> "DamagedCacheError":
        with contextlib.suppress(OSError):
            self._path.unlink()
        return DamagedCacheError(f"cache file {self._path.name} is damaged")


class DamagedCacheError(DamagedError):
    """A cache file was damaged. It has been removed, so a retry builds it again."""


@dataclass(frozen=True)
class DerivedCache:
    """`read` and `keep` are for whole tables, and `open` and `put` for what is read in parts."""

    is_shared: ClassVar[bool] = False  # whether other machines see the tables that are kept
    root: Path
    scratch: Path
    budget: int

    def has(self, key: str) -> bool:
        return os.path.exists(self._path(key))

    def open(self, key: str) -> DerivedFile | None:
        path = Path(self._path(key))
        try:
            file = DerivedFile(path)
        except (OSError, DamagedCacheError):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # the time of last use, for trim()
        return file

    def read(self, key: str) -> memoryview | None:
        """The whole content, checked, or None if it has to be rebuilt."""
        try:
            file = self.open(key)
            return file.whole() if file else None
        except DamagedCacheError:
            return None

    def keep(self, key: str, table: Bytes) -> bool:
        return self.put(key, [table]) is not None

    def kept_among(self, keys: Collection[str]) -> set[str]:
        return set(filter(self.has, keys))

    def put(self, key: str, chunks: Iterable[Bytes]) -> DerivedFile | None:
        """Returns None if the disk is full or read-only. Callers then go on without the cache."""
        path = Path(self._path(key))
        try:
            with scratch_directory(self.scratch) as directory:
                _write(directory / "derived", chunks)
                path.parent.mkdir(parents=True, exist_ok=True)
                (directory / "derived").replace(path)
        except OSError:
            return None
        file = self.open(key)  # before the trim, which may remove even this one
        # Listing the cache is slow, so a process does it on its first write and then now and again.
        added = _unchecked_bytes.get(self.root, self.budget) + (file.size if file else 0)
        _unchecked_bytes[self.root] = added
        if added >= self.budget // 64:
            _unchecked_bytes[self.root] = 0
            self.trim()
        return file

    def trim(self) -> None:
        """Removes the files that were used longest ago until the rest fit the budget."""
        files = self._list()
        _remove_oldest(files, sum(size for _, size, _ in files) - self.budget)

    def release(self, amount: int) -> bool:
        """Removes about `amount` bytes, whatever the budget. Returns False if nothing was
        removed."""
        return _remove_oldest(self._list(), amount)

    def discard(self, prefixes: Iterable[str]) -> None:
        """Removes the files whose keys start with any of these."""
        for prefix in prefixes:
            for path in self.root.glob(f"{prefix[:2]}/{prefix}*.v[0-9]*"):
                with contextlib.suppress(OSError):
                    path.unlink()

    def size(self) -> int:
        return sum(size for _, size, _ in self._list())

    def _list(self) -> list[tuple[int, int, str]]:
        files = []
        for directory in self.root.glob("[0-9a-f][0-9a-f]"):
            with contextlib.suppress(OSError), os.scandir(directory) as entries:
                # Files of older format versions count too. Other files are left alone, since the
                # user may have had a directory named `cache` here already.
                for entry in filter(lambda entry: _OWN_NAME.search(entry.name), entries):
                    with contextlib.suppress(OSError):
                        status = entry.stat()
                        files.append((status.st_mtime_ns, status.st_size, entry.path))
        return files

    def _path(self, key: str) -> str:
        return f"{self.root}/{key[:2]}/{key}.v{FORMAT_VERSION}"


def _remove_oldest(files: Iterable[tuple[int, int, str]], amount: int) -> bool:
    has_removed = False
    for _, size, path in sorted(files):
        if amount <= 0:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
            has_removed = True
        amount -= size
    return has_removed


def _write(path: Path, chunks: Iterable[Bytes]) -> None:
    checksums = array("I")
    size = 0
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            rest = memoryview(chunk)
            while rest:
                if size % _PAGE_SIZE == 0:
                    checksums.append(0)
                piece = rest[: _PAGE_SIZE - size % _PAGE_SIZE]
                checksums[-1] = isal_zlib.crc32(piece, checksums[-1])
                size += len(piece)
                rest = rest[len(piece) :]
        file.write(checksums.tobytes() + _TRAILER.pack(size, _MAGIC))
