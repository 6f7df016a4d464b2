"""How far a process has come, as seen from outside it."""

import contextlib
import functools
import os
import sqlite3
from pathlib import Path

from tests.store.support import workers_of
from tests.support.tools import SOURCES

STORING = (
    "1 writing, nothing stored yet",
    "2 blobs without their rows",
    "3 rows without their sources",
    "4 some builds whole, others not",
    "5 all stored, not yet acknowledged",
)
COLLECTING = (
    "1 sweeping and planning",
    "2 rows deleted, their blobs not",
    "3 some blobs deleted",
    "4 all deleted, not yet reported",
)
_PATIENCE = 0.5  # seconds


def _unknown_while_locked(stage):
    """A process that was stopped as it opened or closed SQLite's log holds a lock that even readers
    wait for. It cannot release that until it is let go on."""

    @functools.wraps(stage)
    def look(*arguments):
        try:
            return stage(*arguments)
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            return None

    return look


def has_open(pid, prefix):
    with contextlib.suppress(OSError):  # it ended, or closed a file
        return any(os.readlink(fd).startswith(prefix) for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def writing_workers(bench, parent):
    return [pid for pid in workers_of(parent) if has_open(pid, f"{bench.data}/tmp/")]


def source_counts(bench, builds):
    """By digest, for the builds that have a row."""
    query = (
        "SELECT digest, (SELECT count(*) FROM sources WHERE file = id) FROM files"
        f" WHERE digest IN ({', '.join('?' * len(builds))})"
    )
    return dict(bench.sql(query, *(build.digest for build in builds), timeout=_PATIENCE))


def _blobs(bench, builds):
    digests = (build.digest for build in builds)
    return {d for d in digests if os.path.exists(f"{bench.data}/blobs/{d[:2]}/{d}.zst")}


@_unknown_while_locked
def storing(bench, builds, parent):
    """An index into STORING, or None while `parent` and its workers are only starting."""
    if not (blobs := _blobs(bench, builds)):
        is_writing = has_open(parent, f"{bench.data}/tmp/") or writing_workers(bench, parent)
        return 0 if is_writing else None
    rows = source_counts(bench, builds)
    if blobs - rows.keys():
        return 1
    if min(rows.values()) < len(SOURCES):
        return 2
    return 3 if len(rows) < len(builds) else 4


@_unknown_while_locked
def collecting(bench, builds, pid):
    """An index into COLLECTING, or None while it is only starting."""
    if not has_open(pid, bench.open_with_catalog):
        return None
    rows, blobs = source_counts(bench, builds), _blobs(bench, builds)
    if len(rows) == len(builds):
        return 0
    if len(blobs) == len(builds):
        return 1
    return 2 if blobs - rows.keys() else 3
