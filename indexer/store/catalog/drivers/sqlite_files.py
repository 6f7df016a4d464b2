"""The permissions of a SQLite catalog's files, which several users may share."""

import contextlib
import os
import stat
from pathlib import Path


def prepare_files(catalog: Path) -> None:
    """Creates the catalog with the mode that the umask allows. SQLite would never let the group
    write, and it gives the catalog's mode to the -wal and -shm files."""
    # Unlike open(), mknod() leaves no descriptor, whose closing would drop SQLite's locks.
    with contextlib.suppress(OSError):  # it exists, or SQLite will say what is wrong
        os.mknod(catalog, stat.S_IFREG | 0o666)
