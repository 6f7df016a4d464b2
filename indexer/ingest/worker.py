"""The worker's side of a scan: reads each file, and notices one that changes meanwhile."""

import io
import os
import stat
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from indexer.base.errors import Error, LimitError, MalformedError, os_cause, store_write_error
from indexer.ingest.collector import Collector, open_collector
from indexer.inputs.options import ScanOptions
from indexer.inputs.tree import Candidate, fingerprint
from indexer.store.catalog.records import Offer, StoredFile, Trust, Visit
from indexer.store.storage import Storage

# File times advance in ticks. A write in the same tick as the last would leave no trace.
_CLOCK_TICK_NS = 20_000_000
_BLOBS_PER_JOB = 2000


class Ingested(msgspec.Struct):
    """What came of one path. Its blobs are durable; the catalog has yet to hear of them."""

    visit: Visit | None  # None if the file vanished or is still being written
    files: list[StoredFile] = []
    offers: list[Offer] = []
    without_id: int = 0
    is_our_fault: bool = False


class _InputError(Error):
    """The system would not let us read the input."""


class _Input(io.FileIO):
    """Keeps a failed read of the input apart from a failed write to the store."""

    def readinto(self, buffer: Any) -> int | None:
        try:
            return super().readinto(buffer)
        except OSError as error:
            raise _InputError(os_cause(error)) from error


def ingest_files(
    storage: Storage, candidates: Sequence[Candidate], options: ScanOptions, threads: int
) -> list[Ingested]:
    """Of the first of the candidates, or all: small packages can hold a great many files."""
    results = []
    with open_collector(storage, options, threads) as collector:
        for candidate in candidates:
            results.append(_ingest(collector, candidate))
            if len(collector.kept) >= _BLOBS_PER_JOB:
                break
    return results


def _ingest(collector: Collector, candidate: Candidate) -> Ingested:
    path = candidate.path
    try:
        # O_NONBLOCK: the path may have become a FIFO since it was listed.
        file = _Input(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    except FileNotFoundError:
        return Ingested(None)
    except OSError as error:
        return Ingested(Visit(path, candidate.fingerprint, os_cause(error), retry=True))
    with io.BufferedReader(file) as buffered:
        before = os.fstat(file.fileno())
        mark = fingerprint(before)
        if not stat.S_ISREG(before.st_mode):
            return Ingested(Visit(path, mark, "not a regular file or directory"))
        if 0 <= (age := time.time_ns() - before.st_ctime_ns) < _CLOCK_TICK_NS:
            time.sleep((_CLOCK_TICK_NS - age) / 1e9)
        failure = None
        try:
            collector.read(buffered, path)
        except (MalformedError, LimitError, _InputError) as error:
            failure = Visit(path, mark, str(error), retry=not isinstance(error, MalformedError))
        except OSError as error:
            return Ingested(
                Visit(path, mark, str(store_write_error(error)), retry=True), is_our_fault=True
            )
        if fingerprint(os.fstat(file.fileno())) != mark:
            return Ingested(None)
    if failure is not None:
        return Ingested(failure)
    files, offers = collector.keep(int(before.st_mtime), Trust.SCANNED)
    # A limit may have been raised by the next pass.
    retry = any(isinstance(error, LimitError) for _, error in collector.problems)
    return Ingested(
        Visit(path, mark, collector.describe_problems(), retry),
        files,
        offers,
        collector.without_id,
    )
