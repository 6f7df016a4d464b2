"""Temporary directories on the store's file system, which a crash cannot leak for long.

The owner holds a lock on its directory. The kernel drops that lock however the owner ends, so an
unlocked directory is a leftover.
"""

import contextlib
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from indexer.store.sharing import make_directory

# The data directory may be one whose `tmp` already holds the user's own work.
_PREFIX = "symserver-scratch-"


@contextlib.contextmanager
def scratch_directory(root: Path) -> Iterator[Path]:
    while True:
        path = root / (_PREFIX + secrets.token_hex(8))
        make_directory(path)
        try:
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            continue
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            break
        os.close(lock)  # a sweep came between mkdir and flock
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        os.close(lock)


def sweep(root: Path) -> None:
    """Removes what dead processes left behind."""
    for path in root.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # still locked, or already gone
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)
            finally:
                os.close(lock)
