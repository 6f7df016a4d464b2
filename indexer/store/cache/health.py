"""Finds out whether a cache does its job, and if not, why.

Workers only note in the ledger what they met. Each cause is checked anew here, so a report is true
when it is made, and ends when its cause does.
"""

import errno
import os
import tempfile
import time
from pathlib import Path
from typing import Literal, get_args

import msgspec

from indexer.base.errors import os_cause
from indexer.base.text import format_size, path_text
from indexer.store.cache.ledger import CacheAccount
from indexer.store.cache.listing import RECENT_SECONDS
from indexer.store.cache.space import CacheSpace

CacheCause = Literal["unwritable", "full", "too_small"]
CACHE_CAUSES: tuple[CacheCause, ...] = get_args(CacheCause)


class CacheProblem(msgspec.Struct, frozen=True):
    cause: CacheCause
    message: str


class CacheHealth(msgspec.Struct, frozen=True):
    size: int
    budget: int
    problem: CacheProblem | None


def check_health(space: CacheSpace) -> CacheHealth:
    """The size is the running total, so this does not list the cache."""
    account = space.ledger.read()
    problem = None
    if account.budget:  # a cache that was turned off is not expected to keep anything
        problem = write_problem(space, account) or _shortage(space, account)
    return CacheHealth(account.total, account.budget, problem)


def write_problem(space: CacheSpace, account: CacheAccount) -> CacheProblem | None:
    """Tries a small write, and also one like the last that failed."""
    subdirectory, size, failed_at = account.failed_write
    if time.time() > failed_at + RECENT_SECONDS:
        size = 1
    place = space.ledger.path
    try:
        if place.exists() and place.stat().st_size:
            os.close(os.open(place, os.O_RDWR))
        else:
            _try_writing(place.parent, 1)
        if os.path.lexists(place := space.root):
            _try_writing(place, 1)
            # A write that merely exceeds the free space is a shortage, which a trim may cure.
            if subdirectory and (place := space.root / subdirectory).exists():
                _try_writing(place, size if size <= space.free_disk() // 2 else 1)
        else:
            _try_writing(place.parent, 1)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        message = f"the cache cannot be written: {path_text(str(place))}: {os_cause(error)}"
        return CacheProblem("full" if is_full else "unwritable", message)
    return None


def lack_of_room(space: CacheSpace, account: CacheAccount, wanted: int) -> CacheProblem:
    """Blames the disk if that allows less than the budget does."""
    need = f"the builds in use need {format_size(wanted)} or more"
    if (on_disk := account.total + space.free_disk()) < account.budget:
        return CacheProblem(
            "full",
            f"the disk of the cache is full: {path_text(str(space.root))} can hold"
            f" {format_size(on_disk)}, and {need}",
        )
    return CacheProblem(
        "too_small",
        f"the cache is too small: cache_size is {format_size(account.budget)}, and {need}",
    )


def _try_writing(directory: Path, size: int) -> None:
    with tempfile.TemporaryFile(dir=directory) as file:
        os.posix_fallocate(file.fileno(), 0, size)


def _shortage(space: CacheSpace, account: CacheAccount) -> CacheProblem | None:
    is_recent = time.time() < account.wanted_at + RECENT_SECONDS
    if is_recent and account.wanted > min(account.budget, account.total + space.free_disk()):
        return lack_of_room(space, account, account.wanted)
    return None
