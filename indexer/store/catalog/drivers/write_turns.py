"""Lets one process at a time write to a SQLite catalog, the checkpoint after its commit included.

SQLite gives up its own lock before that checkpoint. In versions before 3.51.3, a write that meets
one can later be lost: see "The WAL-Reset Bug" in https://sqlite.org/wal.html.

Locks are polled for, so a process that writes again at once would nearly always win. A writer
therefore first locks the catalog's directory, which makes it the next in line, and gives that up
when it has its turn. The process that has just written must then wait behind it.
"""

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from indexer.base.errors import StoreError, os_cause

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.01
# After this long a writer ignores the line, because the next in it may be a stopped process.
_SECONDS_IN_LINE = 1


@contextlib.asynccontextmanager
async def write_turn(catalog: Path, patience: float) -> AsyncIterator[None]:
    """Takes a lock on the write-ahead log. The caller must already have read the catalog in WAL
    mode, which makes sure that the log exists and is not deleted."""
    try:
        # The lock is on the log, because closing a descriptor of the database or of its -shm file
        # would drop SQLite's own locks on that file.
        log = os.open(f"{os.path.realpath(catalog)}-wal", os.O_RDONLY)
    except OSError as error:
        cause = f"cannot open its log {error.filename}: {os_cause(error)}"
        raise StoreError(f"catalog {catalog}: {cause}") from error
    try:
        await _wait_for_lock(log, catalog, patience)
        yield
    finally:
        os.close(log)


async def _wait_for_lock(log: int, catalog: Path, patience: float) -> None:
    with contextlib.ExitStack() as exits:
        line = None
        with contextlib.suppress(OSError):  # a directory may be writable but not readable
            line = os.open(catalog.parent, os.O_RDONLY)
            exits.callback(os.close, line)
        started, pause = time.monotonic(), _FIRST_PAUSE
        while True:
            waited = time.monotonic() - started
            is_next = line is None or _try_lock(line) or waited > _SECONDS_IN_LINE
            if is_next and _try_lock(log):
                return
            if waited > patience:
                raise StoreError(f"catalog {catalog}: database is locked")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
