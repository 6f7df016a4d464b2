"""The cache of files that can be rebuilt: page indexes, unit maps, lookup tables.

A file is its content, then a CRC-32 of each page, then the content's size and a magic number.
Nothing is synced: a file that a crash tore fails its checksums, and is rebuilt like any other.
"""

import contextlib
import fcntl
import mmap
import os
import struct
import sys
import time
import weakref
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, TypeVar

from isal import isal_zlib

from indexer.base.errors import DamagedError, StoreError
from indexer.base.source import Bytes, ByteSource, RangeReader
from indexer.store.cache.health import CacheHealth, check_health, lack_of_room, write_problem
from indexer.store.cache.listing import Worth, is_derived, list_cache, list_files, may_displace
from indexer.store.cache.locks import claimed, remove
from indexer.store.cache.space import CacheSpace
from indexer.store.sharing import make_directory

# Part of every name. Raise it whenever a derived file's layout or any answer in one changes.
FORMAT_VERSION = 1

_PAGE_SIZE = 256 * 1024
_PAGES_RESIDENT = 160
_TRAILER = struct.Struct("<Q8s")
_MAGIC = b"symsrv" + sys.byteorder[0].encode() + b"\n"  # tables are in the writer's byte order

File = TypeVar("File", bound="DerivedFile")


class DerivedFile(ByteSource):
    """Checks each page when it is first read. Damage removes the file and raises."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path = path
        # A small file is read whole, because a memory map would use up a file descriptor.
        is_small = os.fstat(file.fileno()).st_size <= _PAGE_SIZE
        whole = memoryview(
            file.read() if is_small else mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        )
        if len(whole) < _TRAILER.size:
            raise self._discard()
        self.size, magic = _TRAILER.unpack(whole[-_TRAILER.size :])
        if magic != _MAGIC or _file_size(self.size) != len(whole):
            raise self._discard()
        self._content = whole[: self.size]
        self._checksums = whole[self.size : -_TRAILER.size].cast("I")
        self._checked = bytearray(len(self._checksums))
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
        remove(self._path)
        return DamagedCacheError(f"cache file {os.path.basename(self._path)} is damaged")


class LockedFile(DerivedFile):
    """Tells other processes that it is in use, by a lock, until it is released."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        super().__init__(path, file)
        fcntl.flock(file, fcntl.LOCK_SH)
        self._lock = os.dup(file.fileno())
        self._close = weakref.finalize(self, os.close, self._lock)

    def release(self) -> None:
        """The content stays readable. The file may have been moved, so its path is not used."""
        if self._close.alive:
            with contextlib.suppress(OSError):
                os.utime(self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # the memory map would otherwise keep the lock
            self._close()


class DamagedCacheError(DamagedError):
    """A cache file was damaged. It has been removed, so a retry builds it again."""


class CacheRefusedError(StoreError):
    """The cache cannot keep `size` more bytes. The cache's health has the cause too."""

    def __init__(self, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.size = size


@dataclass(frozen=True)
class DerivedCache:
    """`read` and `keep` are for what is used whole, and `hold` for what is read in parts."""

    is_shared: ClassVar[bool] = False  # whether other machines see the tables that are kept
    space: CacheSpace

    @property
    def root(self) -> Path:
        return self.space.root

    def budget(self) -> int:
        return self.space.ledger.read().budget

    def has(self, key: str) -> bool:
        return os.path.exists(self._path(key))

    def read(self, key: str) -> memoryview | None:
        """The whole content, checked, or None if it has to be rebuilt."""
        path = self._path(key)
        lent = self.space.overflow.path(os.path.basename(path))
        try:
            file = _open(path, DerivedFile) or _open(lent, DerivedFile)
            return file.whole() if file else None
        except DamagedCacheError:
            return None

    def keep(self, key: str, table: Bytes) -> bool:
        """Returns False if there is no room, or the disk fails. Callers then go on without it."""
        return self._store(key, len(table), lambda: [table])

    def lend(self, key: str, table: Bytes) -> None:
        """Leaves a large table that was not kept in the overflow, for the request's other jobs."""
        if len(table) > _PAGE_SIZE and (file := self.hold(key, len(table), lambda: [table])):
            file.release()

    def kept_among(self, keys: Collection[str]) -> set[str]:
        return set(filter(self.has, keys))

    def hold(self, key: str, size: int, make: Callable[[], Iterable[Bytes]]) -> LockedFile | None:
        """Opens a file, which only the first of all the processes that ask for it has to make.

        Returns None if neither the cache nor its overflow can take it.
        """
        return self._hold(key, lambda: self._store_somewhere(key, size, make))

    def hold_written(self, key: str, write: Callable[[BinaryIO], None]) -> LockedFile | None:
        """Like `hold`, for a file whose size is known only once it has been written."""

        def store() -> None:
            path = self.space.overflow.new_path()
            with contextlib.suppress(OSError), claimed(path) as draft:
                write(draft)
                draft.flush()
                self._store_somewhere(key, draft.tell(), lambda: _chunks_of(draft))
                self._share(key, Path(path))

        return self._hold(key, store)

    def open_shared(self, key: str) -> RangeReader | None:
        """What another machine has made with `hold_written`. The caller must check its bytes."""
        return None

    def require_room(self, size: int) -> None:
        """Makes room for shards of this size, or raises CacheRefusedError with the cause."""
        account = self.space.ledger.read()
        if account.budget and write_problem(self.space, account) is None:
            with contextlib.suppress(OSError), self.space.ledger.edit() as account:
                if self.space.make_room(account, size, Worth.SECTION_IN_USE):
                    return
        raise self.refusal(size)

    def refusal(self, size: int) -> CacheRefusedError:
        """The error that says why this many bytes were not kept."""
        account = self.space.ledger.read()
        if not account.budget:
            return CacheRefusedError("the cache is turned off: cache_size is 0", size)
        problem = write_problem(self.space, account)
        problem = problem or lack_of_room(self.space, account, max(account.wanted, size))
        return CacheRefusedError(problem.message, size)

    def health(self) -> CacheHealth:
        return check_health(self.space)

    def trim(self) -> None:
        self.space.trim()

    def release(self, amount: int) -> bool:
        """Removes about `amount` bytes, whatever the budget. Returns False if nothing was
        removed."""
        return self.space.release(amount)

    def discard(self, prefixes: Iterable[str]) -> None:
        """Removes the files whose keys start with any of these."""
        by_directory = defaultdict(list)
        for prefix in prefixes:
            by_directory[prefix[:2]].append(prefix)
        entries = [
            entry
            for directory, some in by_directory.items()
            for entry in list_files(self.root / directory, _starts_with(tuple(some)))
        ]
        self.space.note_removal(sum(entry.size for entry in entries if remove(entry.path)))

    def size(self) -> int:
        """Lists the cache, which is slow but exact."""
        return sum(entry.size for entry in list_cache(self.root))

    def _share(self, key: str, path: Path) -> None:
        """There is no other machine to give the file to."""

    def _hold(self, key: str, store: Callable[[], None]) -> LockedFile | None:
        overflow, name = self.space.overflow, os.path.basename(self._path(key))

        def find() -> LockedFile | None:
            return _open(self._path(key), LockedFile) or _open(overflow.path(name), LockedFile)

        if file := find():
            return file
        with overflow.turn_to_write(name):
            if file := find():
                return file
            store()
            return find()

    def _store_somewhere(self, key: str, size: int, make: Callable[[], Iterable[Bytes]]) -> None:
        overflow = self.space.overflow
        with contextlib.suppress(OSError):
            if not self._store(key, size, make) and overflow.make_room(_file_size(size)):
                with claimed(partial := overflow.new_path()) as output:
                    _write(output, size, make)
                    os.replace(partial, overflow.path(os.path.basename(self._path(key))))

    def _store(self, key: str, size: int, make: Callable[[], Iterable[Bytes]]) -> bool:
        space, path, file_size = self.space, self._path(key), _file_size(size)
        try:
            with contextlib.ExitStack() as stack:
                with space.ledger.edit() as account:
                    if not space.make_room(account, file_size, may_displace(key)):
                        return False
                    if not os.path.isdir(directory := os.path.dirname(path)):
                        make_directory(Path(directory))
                    # The file has its full size from the start, so that a listing counts all of it.
                    output = stack.enter_context(claimed(partial := space.new_partial_path()))
                    output.truncate(file_size)
                    account.total += file_size
                _write(output, size, make)
                os.replace(partial, path)
        except OSError:
            with contextlib.suppress(OSError), space.ledger.edit() as account:
                account.failed_write = key[:2], file_size, time.time()
            return False
        return True

    def _path(self, key: str) -> str:
        return f"{self.root}/{key[:2]}/{key}.v{FORMAT_VERSION}"


def _starts_with(prefixes: tuple[str, ...]) -> Callable[[str], object]:
    return lambda name: name.startswith(prefixes) and is_derived(name)


def _open(path: str, kind: type[File]) -> File | None:
    try:
        with open(path, "rb", buffering=0) as stream:
            file = kind(path, stream)
    except (OSError, DamagedCacheError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the time of last use, by which files are chosen for removal
    return file


def _chunks_of(file: BinaryIO) -> Iterable[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_PAGE_SIZE), b"")


def _file_size(content_size: int) -> int:
    return content_size + 4 * -(-content_size // _PAGE_SIZE) + _TRAILER.size


def _write(file: BinaryIO, size: int, make: Callable[[], Iterable[Bytes]]) -> None:
    if size > _PAGE_SIZE:  # a disk that is too full then says so before the content is made
        os.posix_fallocate(file.fileno(), 0, _file_size(size))
    checksums = array("I")
    written = 0
    for chunk in make():
        file.write(chunk)
        rest = memoryview(chunk)
        while rest:
            if written % _PAGE_SIZE == 0:
                checksums.append(0)
            piece = rest[: _PAGE_SIZE - written % _PAGE_SIZE]
            checksums[-1] = isal_zlib.crc32(piece, checksums[-1])
            written += len(piece)
            rest = rest[len(piece) :]
    file.write(checksums.tobytes() + _TRAILER.pack(written, _MAGIC))
    file.flush()
