"""Lists the files of a cache, and says how much each is worth keeping."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from indexer.store.cache.locks import is_locked

# What was used within this many seconds belongs to the working set.
RECENT_SECONDS = 15 * 60
# A request's jobs follow one another, and no worker may have a section open between two of them.
# So a section counts as in use for this long after it was last closed.
BETWEEN_JOBS_SECONDS = 30

# Files of older format versions count too. Other files are left alone, since the user may have had
# a directory named `cache` here already.
is_derived = re.compile(r"\.v[0-9]").search


class Worth(IntEnum):
    """Files are removed in this order."""

    SPARE = 0  # a bucket's block, a section that is not in use, or a table that is not recent
    SECTION_IN_USE = 1
    RECENT_TABLE = 2


class CacheEntry(NamedTuple):
    used_at: float
    size: int
    path: str
    name: str

    def rank(self, now: float) -> tuple[Worth, float]:
        """Sorts the files from the least to the most worth keeping."""
        if not _is_copy(self.name):
            is_recent = self.used_at > now - RECENT_SECONDS
            return Worth.RECENT_TABLE if is_recent else Worth.SPARE, self.used_at
        is_in_use = "-section-" in self.name and (
            self.used_at > now - BETWEEN_JOBS_SECONDS or is_locked(self.path)
        )
        # For its size, a copy is far cheaper to make again than a table, so it counts as older.
        return Worth.SECTION_IN_USE if is_in_use else Worth.SPARE, self.used_at - RECENT_SECONDS

    def is_in_working_set(self, now: float) -> bool:
        """Blocks are left out, since every download passes through them."""
        return self.used_at > now - RECENT_SECONDS and "-block-" not in self.name


def may_displace(key: str) -> Worth:
    """The most that a new file may push out of the cache."""
    if _is_copy(key):
        return Worth.SPARE
    # If shards displaced recent tables, the builds in demand would be prepared in turn for ever.
    return Worth.SECTION_IN_USE if "-frames-" in key else Worth.RECENT_TABLE


def list_cache(root: Path) -> list[CacheEntry]:
    directories = root.glob("[0-9a-f][0-9a-f]") if os.access(root, os.R_OK) else ()
    return [entry for directory in directories for entry in list_files(directory, is_derived)]


def list_files(directory: Path, is_wanted: Callable[[str], object]) -> Iterator[CacheEntry]:
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if is_wanted(entry.name):
                try:
                    status = entry.stat()
                except OSError:
                    continue
                yield CacheEntry(status.st_mtime, status.st_size, entry.path, entry.name)


def _is_copy(name: str) -> bool:
    """Whether the file only holds bytes of a blob in a handier form."""
    return "-section-" in name or "-block-" in name
