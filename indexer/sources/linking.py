"""Finds the sources that a build's DWARF names: on disk, and among those that packages offer."""

import asyncio
import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from indexer.base.errors import MalformedError, store_write_error
from indexer.base.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.sources.offers import choose_offer
from indexer.sources.tree import SourceFile, SourceTree, mapped_paths
from indexer.store.blobs.protocol import StagedBlob, stage
from indexer.store.catalog.records import FileOrigin, Offer, StoredSource, Trust
from indexer.store.manifest import Build, Manifest
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.store.store import Store
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader
from indexer.tables.jobs import with_reader
from indexer.tables.runner import JobRunner
from indexer.tables.source_names import read_source_names, source_key

Names = dict[bytes, bytes]  # paths, with their MD5


class Disk(NamedTuple):
    """Where one build's sources may be copied from."""

    directories: Sequence[str]
    forbidden: Sequence[str]
    built_ns: int | None


def _names(reader: BuildReader) -> Names:
    return read_source_names(reader.open_info(with_unit_map=False))


def load_names(storage: Storage, manifest: Manifest, wanted: Collection[str] | None) -> Names:
    """A worker's job: the names with these keys, or all."""
    key = keys.source_names(manifest)
    if (data := storage.derived.read(key)) is not None:
        names = msgspec.msgpack.decode(data, type=Names)
    else:
        names = with_reader(storage, manifest, _names).value
        storage.derived.keep(key, msgspec.msgpack.encode(names))
    return {n: md5 for n, md5 in names.items() if wanted is None or source_key(n) in wanted}


def snapshot(
    storage: Storage, builds: Sequence[tuple[Manifest, Disk]], options: ScanOptions
) -> list[list[StoredSource]]:
    """A worker's job: copies each build's sources into blobs."""
    staged: dict[bytes, StagedBlob] = {}  # builds share most of their headers

    def copy(name: bytes, file: SourceFile) -> StoredSource:
        key = hashlib.sha256(file.content).digest()
        if key not in staged:
            path = directory / key.hex()
            staged[key] = stage([file.content], path, options.compression_level, None)
        _, digest, size, stored_size = staged[key]
        origin = FileOrigin(file.path, "", min(max(file.mtime, 0), 1 << 37))
        return StoredSource(digest, size, stored_size, int(Trust.SCANNED), origin, source_key(name))

    found = []
    try:
        with scratch_directory(storage.scratch) as directory:
            for manifest, disk in builds:
                tree = SourceTree(disk.directories, options, storage.limits, disk.forbidden)
                names: Names = {}
                with contextlib.suppress(MalformedError):  # a lookup will name the damage
                    names = with_reader(storage, manifest, _names).value
                files = ((name, tree.read(name, md5, disk.built_ns)) for name, md5 in names.items())
                found.append([copy(name, file) for name, file in files if file is not None])
            storage.blobs.publish(list(staged.values()))
    except OSError as error:
        raise store_write_error(error) from error
    return found


def modified_ns(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(path).st_mtime_ns
    return None


async def match_offers(
    store: Store,
    pool: WorkerPool,
    build: Build,
    options: ScanOptions,
    own: Sequence[Offer] = (),
    wanted: Collection[str] | None = None,
) -> list[StoredSource]:
    """For the names with the `wanted` keys, or all. `own` came in one package with the build."""
    storage = store.storage
    names = await JobRunner(pool, store).run(load_names, build.manifest, wanted)
    places = {
        name: [source_key(path) for path in (*mapped_paths(name, options.source_maps), name)]
        for name in names
    }
    offered = defaultdict(list)
    for offer in await store.sources.offered({key for group in places.values() for key in group}):
        offered[offer.source.name].append(offer)
    offered |= {offer.source.name: [replace(offer, is_private=False)] for offer in own}
    package = build.debuginfo.origin.path if build.debuginfo else ""

    def choose() -> list[StoredSource]:
        sources = []
        for name, md5 in names.items():
            offers = [offer for key in places[name] for offer in offered.get(key, ())]
            if source := choose_offer(offers, md5, package, storage.blobs):
                sources.append(replace(source, name=source_key(name)))
        return sources

    return await asyncio.to_thread(choose)
