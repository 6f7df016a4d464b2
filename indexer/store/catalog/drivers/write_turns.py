"""Lets one process at a time write to a SQLite catalog, the checkpoint after its commit included.

SQLite gives up its own lock before that checkpoint. In versions before 3.51.3, a write that meets
one can later be lost: see "The WAL-Reset Bug" in https://sqlite.org/wal.html.
"""

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from indexer.base.errors import StoreError, os_cause

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.025


@contextlib.asynccontextmanager
async def write_turn(catalog: Path, patience: float) -> AsyncIterator[None]:
    """Takes a lock on the write-ahead log. The caller must already have read the catalog in WAL
    mode, which makes sure that the log exists and is not deleted."""
    try:
        # The lock is on the log, because closing a descriptor of the database or of its -shm file
        # would drop SQLite's own locks on that file.
        log = os.open(f"{os.path.realpath(catalog)}-wal", os.O_RDONLY)
    except OSError as error:
        raise StoreError(f"catalog {catalog}: cannot open its log: {os_cause(error)}") from error
    try:
        deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
        while not _try_lock(log):
            if time.monotonic() > deadline:
                raise StoreError(f"catalog {catalog}: database is locked")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        yield
    finally:
        os.close(log)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
