"""Takes in a file that came over the network. Nothing in it can lead to a path on this machine."""

import asyncio
import contextlib
import os
import time
from pathlib import Path

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.pool import WorkerPool
from indexer.ingest.collector import open_collector
from indexer.inputs.options import ScanOptions
from indexer.sources.linking import match_offers
from indexer.store.blobs.protocol import stage
from indexer.store.catalog.records import (
    FileOrigin,
    Offer,
    StoredFile,
    StoredSource,
    Trust,
    family_of,
)
from indexer.store.catalog.removal import SweptError
from indexer.store.manifest import find_build
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.store.store import Store

_LARGE_FILE = 16 << 20
_MOST_THREADS = 4


class Received(msgspec.Struct):
    files: list[StoredFile]
    sources: list[Offer]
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
            setting="index_timeout",
        )
        try:
            received.new = await store.catalog.record(received.files, [], received.sources)
            await _link_sources(store, pool, received, origin, options)
            return received
        except SweptError:
            continue


async def _link_sources(
    store: Store, pool: WorkerPool, received: Received, origin: str, options: ScanOptions
) -> None:
    if not received.sources and not any(file.origin.member for file in received.files):
        return
    own = {file.facts.build_id for file in received.files if file.facts.has_dwarf}
    # Of a family, either the debug package or its sources may come first.
    related = await store.sources.builds_with_offers(origin)
    for build_id in related if family_of(origin) != os.fsencode(origin) else filter(None, own):
        build = await find_build(store.catalog, build_id)
        if build is not None and build.manifest.dwarf and (related or received.sources):
            with contextlib.suppress(MalformedError):
                offers = received.sources if build_id in own else ()
                sources = await match_offers(store, pool, build, options, offers)
                await store.sources.link(build.manifest.dwarf, sources)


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
        files, sources = collector.keep(int(time.time()), trust)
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
        place = FileOrigin(origin, "", int(time.time()))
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
