"""The permissions of a SQLite catalog's files, which several users may share.

Even a reader creates the -wal and -shm files if they are missing. They get the catalog's mode but
the reader's user and group, and only a process that may write to the catalog removes them again.
"""

import contextlib
import os
import sqlite3
import stat
from pathlib import Path

from indexer.base.errors import StoreError
from indexer.store.sharing import describe_denial, is_writable


def prepare_files(catalog: Path) -> None:
    """Creates the catalog if it is missing. Raises if opening it would lock its owner out."""
    # SQLite itself would never let the group write, whatever the umask.
    _create(catalog, 0o666)
    try:
        status = catalog.stat()
    except OSError:  # SQLite will say what is wrong
        return
    if os.geteuid() in (status.st_uid, 0):  # under root, SQLite gives its files to the owner
        return
    for path in _side_files(catalog):
        if not is_writable(catalog) and not path.exists():
            raise StoreError(f"catalog {catalog}: {describe_denial([catalog])}")
        if _create(path, stat.S_IMODE(status.st_mode)):
            with contextlib.suppress(OSError):  # this user is not in the group
                os.chown(path, -1, status.st_gid, follow_symlinks=False)


def explain(error: sqlite3.Error, catalog: Path) -> str:
    """SQLite says "readonly database" whichever of its files this user may not write to."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
        return str(error)
    sides = _side_files(catalog)
    needed = [catalog, *sides] + ([] if all(map(os.path.exists, sides)) else [catalog.parent])
    denied = [path for path in needed if os.path.exists(path) and not is_writable(path)]
    return f"{error}: {describe_denial(denied)}" if denied else str(error)


def _side_files(catalog: Path) -> list[Path]:
    return [Path(os.path.realpath(catalog) + end) for end in ("-wal", "-shm")]


def _create(path: Path, mode: int) -> bool:
    # Unlike open(), mknod() leaves no descriptor, whose closing would drop SQLite's locks.
    try:
        os.mknod(path, stat.S_IFREG | mode)
    except OSError:
        return False
    return True
