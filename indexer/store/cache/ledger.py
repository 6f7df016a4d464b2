"""What the processes that share a cache know about it: its budget, its size, and what went wrong.

The ledger lies beside the cache and not in it, so that it outlives a cache that is deleted, and can
be written when the cache cannot. It is always overwritten in place, which works on a full disk too.
"""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from indexer.store.sharing import open_to_group

LEDGER_NAME = "cache.ledger"
_DEFAULT_BUDGET = 20 << 30
_LEDGER_SIZE = 512


class CacheAccount(msgspec.Struct):
    """Sizes are bytes, and times are Unix seconds."""

    cache_size: int | None = None  # the setting, as it was last given
    # A file is added before it is written, so a kill leaves the total too high and never too low.
    # The cache then seems full early, and the listing that follows corrects the total.
    total: int = 0
    listed_at: float = 0
    largest_total: int = 0
    # Until then, a file that must not displace tables is refused without another listing.
    crowded_until: float = 0
    # The size that the cache would have needed when it last fell short.
    wanted: int = 0
    wanted_at: float = 0
    # The last write that failed: its subdirectory, its size and its time.
    failed_write: tuple[str, int, float] = ("", 0, 0)

    @property
    def budget(self) -> int:
        if self.cache_size is not None:
            return self.cache_size
        # Version 0.1.0 recorded no budget, so a cache above the default must have had a larger one.
        return max(_DEFAULT_BUDGET, self.largest_total)


_decode = msgspec.json.Decoder(CacheAccount).decode


@dataclass(frozen=True)
class Ledger:
    path: Path
    cache_size: int | None  # this process's setting, which stands in for a ledger that is lost

    def read(self) -> CacheAccount:
        """Takes no lock, so it does not wait for a process that is listing the cache."""
        try:
            return self._parse(self.path.read_bytes())
        except OSError:
            return CacheAccount(self.cache_size)

    @contextlib.contextmanager
    def edit(self) -> Iterator[CacheAccount]:
        """Keeps other processes and threads out, and writes the account back at the end."""
        descriptor = self._open()
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            account = self._parse(os.pread(descriptor, _LEDGER_SIZE, 0))
            yield account
            os.pwrite(descriptor, msgspec.json.encode(account).ljust(_LEDGER_SIZE), 0)
        finally:
            os.close(descriptor)

    def record_budget(self) -> None:
        """Makes this process's setting the budget of every process, if it has one."""
        if self.cache_size is None:
            return
        with contextlib.suppress(OSError):
            if not self.path.exists() or self.read().cache_size != self.cache_size:
                with self.edit() as account:
                    account.cache_size, account.crowded_until = self.cache_size, 0

    def _open(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return os.open(self.path, os.O_RDWR)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        open_to_group(descriptor, self.path.parent, stat.S_IRGRP | stat.S_IWGRP)
        # A command under sudo must not leave a ledger that the store's owner cannot write.
        if os.geteuid() == 0:
            with contextlib.suppress(OSError):
                store = self.path.parent.stat()
                os.fchown(descriptor, store.st_uid, store.st_gid)
        return descriptor

    def _parse(self, content: bytes) -> CacheAccount:
        try:
            return _decode(content)
        except (msgspec.DecodeError, UnicodeError):  # it is new, or a crash tore it
            return CacheAccount(self.cache_size)
