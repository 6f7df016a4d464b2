"""Files that are locked for as long as they are in use.

The kernel drops a lock however its owner ends, so a file without one is a leftover.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def claimed(path: str) -> Iterator[BinaryIO]:
    """Creates the file and waits until nobody else has it. Unless it is renamed, it is removed."""
    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fstat(file.fileno()).st_nlink:
                continue  # its last owner, or a sweep, removed it while we waited
            try:
                yield file
            finally:
                remove(path)
            return


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def remove_unless_locked(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The name may have passed to a new file, with a new owner, since it was opened.
        return os.fstat(file.fileno()).st_nlink > 0 and remove(path)
    return False


def remove(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.unlink(path)
        return True
    return False
