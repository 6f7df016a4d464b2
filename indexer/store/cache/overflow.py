"""Sections' page indexes, and tables, that are in use but have no room in the cache.

They lie in `tmp/`, where every worker finds them, and are removed soon after their last use.
Without them, each worker would make its own copy in memory.
"""

import contextlib
import secrets
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from indexer.store.cache.listing import BETWEEN_JOBS_SECONDS, CacheEntry, list_files
from indexer.store.cache.locks import claimed, is_locked, remove_unless_locked
from indexer.store.sharing import make_directory

_PREFIX = "symserver-section-"
# The most disk for sections that no worker has open.
_MOST_IDLE_BYTES = 2 << 30


@dataclass(frozen=True)
class Overflow:
    directory: Path

    def path(self, name: str) -> str:
        return f"{self.directory}/{_PREFIX}{name}"

    def new_path(self) -> str:
        return self.path(secrets.token_hex(8))

    @contextlib.contextmanager
    def turn_to_write(self, name: str) -> Iterator[None]:
        """Waits while another worker writes this section, whether to the cache or to here."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # without a lock, the work may only be done twice
                make_directory(self.directory)
                stack.enter_context(claimed(self.path(f"{name}.lock")))
            yield

    def make_room(self, size: int) -> bool:
        """Leaves as much again free, because the catalog and uploads need this disk more."""
        for idle_bytes in (_MOST_IDLE_BYTES, 0):
            self.sweep(idle_bytes)
            if shutil.disk_usage(self.directory).free >= 2 * size:
                return True
        return False

    def take_over(self, entry: CacheEntry) -> None:
        """Moves a section out of the cache, if there is room for it here."""
        with contextlib.suppress(OSError):
            if self.make_room(entry.size):
                shutil.move(entry.path, self.path(entry.name))

    def sweep(self, idle_bytes: int = _MOST_IDLE_BYTES) -> None:
        """Removes the sections that are not open, but for `idle_bytes` of those just closed."""
        oldest = time.time() - BETWEEN_JOBS_SECONDS
        entries = list_files(self.directory, lambda name: name.startswith(_PREFIX))
        for entry in sorted(entries, reverse=True):
            if not is_locked(entry.path):
                idle_bytes -= entry.size
                if idle_bytes <= 0 or entry.used_at < oldest:
                    remove_unless_locked(entry.path)
