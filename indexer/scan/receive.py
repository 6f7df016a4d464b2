"""Takes in a file that came over the network. Nothing in it can lead to a path on this machine."""

import asyncio
import time
from pathlib import Path

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.pool import WorkerPool
from indexer.scan.collector import open_collector
from indexer.scan.options import ScanOptions
from indexer.store.blobs import stage
from indexer.store.catalog import SweptError
from indexer.store.records import Origin, StoredFile, StoredSource, Trust
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.store.store import Store

_LARGE_FILE = 16 << 20
_MOST_THREADS = 4


class Received(msgspec.Struct):
    files: list[StoredFile]
    sources: list[StoredSource]
    problems: str | None  # with members that were left out
    new: set[str] = set()  # the digests of those files that the store did not have


async def receive(
    store: Store,
    pool: WorkerPool,
    path: Path,
    origin: str,
    trust: Trust,
    options: ScanOptions,
    expected_id: str | None = None,
) -> Received:
    """Stores what is in the ELF file or package at `path`, durably, and returns what that was.

    `origin` is where it came from, and ends in its name. With `expected_id`, it must be one ELF
    file that this id leads to. Raises MalformedError or LimitError, and then stores nothing.
    """
    while True:
        received = await pool.run(
            _collect,
            *(store.storage, path, origin, trust, options, expected_id),
            timeout=store.storage.limits.index_timeout,
        )
        try:
            received.new = await store.catalog.record(received.files, [], received.sources)
            return received
        except SweptError:
            continue


def _collect(
    storage: Storage,
    path: Path,
    origin: str,
    trust: Trust,
    options: ScanOptions,
    expected_id: str | None,
) -> Received:
    threads = _MOST_THREADS if path.stat().st_size >= _LARGE_FILE else 1
    with open_collector(storage, options, threads) as collector, path.open("rb") as file:
        collector.read(file, origin)
        if expected_id is not None and not collector.is_one_file_with(expected_id):
            raise MalformedError(f"it is not an ELF file with the build-id {expected_id}")
        files, sources = collector.publish(int(time.time()), trust)
        return Received(files, sources, collector.describe_problems())


async def receive_source(
    store: Store, path: Path, dwarf_digest: str, name: str, origin: str
) -> StoredSource:
    """Stores the file at `path` as an upstream server's answer for that source of that file."""

    def put() -> StoredSource:
        with scratch_directory(store.storage.scratch) as directory, path.open("rb") as file:
            chunks = iter(lambda: file.read(1 << 20), b"")
            blob = stage(chunks, directory / "source", ScanOptions.compression_level, None)
            store.storage.blobs.publish([blob])
        place = Origin(origin, "", int(time.time()))
        return StoredSource(
            blob.digest, blob.size, blob.stored_size, int(Trust.UPSTREAM), place, name
        )

    while True:
        source = await asyncio.to_thread(put)
        try:
            await store.sources.link(dwarf_digest, [source])
            return source
        except SweptError:
            continue
