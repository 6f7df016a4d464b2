"""Finds the sources that a build's DWARF names: on disk, and among those that packages offer."""

import asyncio
import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from indexer.base.errors import StoreError
from indexer.base.pool import WorkerPool
from indexer.scan.collector import store_fault
from indexer.scan.options import ScanOptions
from indexer.scan.package_sources import choose_offer
from indexer.scan.source_tree import SourceTree, mapped_paths
from indexer.store.blobs import stage
from indexer.store.manifest import Build, Manifest
from indexer.store.records import Offer, Origin, StoredSource, Trust
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.store.store import Store
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader
from indexer.tables.jobs import with_reader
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
        storage.derived.put(key, [msgspec.msgpack.encode(names)])
    return {n: md5 for n, md5 in names.items() if wanted is None or source_key(n) in wanted}


def snapshot(
    storage: Storage, manifest: Manifest, disk: Disk, options: ScanOptions
) -> list[StoredSource]:
    """A worker's job: copies the sources into blobs."""
    tree = SourceTree(disk.directories, options, storage.limits, disk.forbidden)
    names = with_reader(storage, manifest, _names).value
    files = ((name, tree.read(name, md5, disk.built_ns)) for name, md5 in names.items())
    staged, sources = [], []
    try:
        with scratch_directory(storage.scratch) as directory:
            for number, (name, file) in enumerate(files):
                if file is None:
                    continue
                blob = stage(
                    [file.content], directory / str(number), options.compression_level, None
                )
                origin = Origin(file.path, "", min(max(file.mtime, 0), 1 << 37))
                sizes = blob.size, blob.stored_size
                staged.append(blob)
                sources.append(
                    StoredSource(blob.digest, *sizes, int(Trust.SCANNED), origin, source_key(name))
                )
            storage.blobs.publish(staged)
    except OSError as error:
        raise StoreError(store_fault(error)) from error
    return sources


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
    timeout = storage.limits.decode_timeout
    names = await pool.run(load_names, storage, build.manifest, wanted, timeout=timeout)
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
