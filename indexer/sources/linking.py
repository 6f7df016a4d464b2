"""Finds the sources that a build's DWARF names: on disk, and among those that packages offer."""

import asyncio
import contextlib
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from indexer.base.errors import MalformedError, store_write_error
from indexer.base.release import Release
from indexer.base.workers.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.sources.choice import Rivals, SourceChooser
from indexer.sources.tree import SourceFile, SourceTree, mapped_paths
from indexer.store.blobs.protocol import StagedBlob, stage
from indexer.store.catalog.origins import FileOrigin, OriginKind, Trust
from indexer.store.catalog.records import Offer, StoredFile, StoredSource
from indexer.store.catalog.removal import SweptError
from indexer.store.manifest import Build, Manifest, find_build
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.store.store import Store
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader
from indexer.tables.jobs import with_reader
from indexer.tables.resolvers.dwarf import DwarfResolver
from indexer.tables.running.runner import JobRunner
from indexer.tables.source_names import read_source_names, source_key

Names = dict[bytes, bytes]  # each source's path in the DWARF, and its MD5 or b""


class Disk(NamedTuple):
    """Where one build's sources may be copied from."""

    directories: Sequence[str]
    forbidden: Sequence[str]
    built_ns: int | None


def _names(reader: BuildReader) -> Names:
    return read_source_names(DwarfResolver(reader).open_info(with_unit_map=False))


def load_names(storage: Storage, manifest: Manifest, wanted: Collection[str] | None) -> Names:
    """Runs in a worker. Returns the build's source names that have the `wanted` keys, or all."""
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
    """Runs in a worker. Copies each build's sources from the disk into blobs."""
    staged: dict[bytes, StagedBlob] = {}  # builds share most of their headers

    def copy(name: bytes, file: SourceFile) -> StoredSource:
        key = hashlib.sha256(file.content).digest()
        if key not in staged:
            path = directory / key.hex()
            staged[key] = stage([file.content], path, options.compression_level, None)
        _, digest, size, stored_size = staged[key]
        origin = FileOrigin(OriginKind.SCAN, file.path, file.mtime)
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
    """Chooses an offered source for each name in the build's DWARF, or only for the `wanted` keys.

    `own` are the offers that came in the same archive as the build. An earlier choice that is
    beaten, or that should never have been made, is unlinked. The caller links the new ones.
    """
    names = await JobRunner(pool, store).run(load_names, build.manifest, wanted)
    places = {
        name: [source_key(path) for path in (*mapped_paths(name, options.source_maps), name)]
        for name in names
    }
    offered = defaultdict(list)
    for offer in await store.sources.offered({key for group in places.values() for key in group}):
        offered[offer.source.name].append(offer)
    # The build's own archive displaces all others. It may hold packages of several versions.
    own_by_name: dict[str, dict[Release | None, StoredSource]] = defaultdict(dict)
    for source in (offer.source for offer in own):
        own_by_name[source.name][source.origin.release] = source
    digests = [file.digest for file in build.fitting]
    linked = defaultdict(list)
    for source in await store.sources.linked_from_packages(digests):
        linked[source.name].append(source)

    def rivals_for(name: bytes) -> Rivals:
        key, offers, its_own = source_key(name), [], []
        for place in places[name]:
            if place in own_by_name:
                its_own += [replace(source, name=key) for source in own_by_name[place].values()]
            else:
                offers += [replace(o, source=replace(o.source, name=key)) for o in offered[place]]
        return Rivals(offers, [*linked[key], *its_own])

    rivals = {name: rivals_for(name) for name in names}
    chooser = await SourceChooser.of(store, build, rivals.values())

    def choose() -> tuple[list[StoredSource], list[StoredSource]]:
        chosen, losers = [], []
        for name, md5 in names.items():
            links = linked[source_key(name)]
            if source := chooser.choose(rivals[name], md5):
                chosen.append(source)
                losers += [link for link in links if link.digest != source.digest]
            else:  # a link that is merely tied stays, or its rival would win the next time
                losers += [link for link in links if md5 or not chooser.may_serve(link)]
        kept = {(source.name, source.digest) for source in chosen}  # two names can share a key
        return chosen, [link for link in losers if (link.name, link.digest) not in kept]

    chosen, losers = await asyncio.to_thread(choose)
    await store.sources.unlink(digests, losers)
    return chosen


async def still_holds(store: Store, build: Build, link: StoredSource) -> bool:
    """Whether a linked source would be chosen again. This does not read the DWARF, so a source
    that only its MD5 speaks for gives False, and is left to `match_offers`."""
    if not link.origin.members:  # it is from the disk or an upstream, and was never a choice
        return True
    places = {link.name, source_key(os.fsencode(link.origin.innermost_path))}
    offers = await store.sources.offered(places)
    rivals = Rivals([replace(o, source=replace(o.source, name=link.name)) for o in offers], [link])
    chosen = (await SourceChooser.of(store, build, [rivals])).choose(rivals, b"")
    return chosen is not None and chosen.digest == link.digest


async def link_received(
    store: Store,
    pool: WorkerPool,
    files: Sequence[StoredFile],
    offers: Sequence[Offer],
    options: ScanOptions,
) -> None:
    """Links sources after an upload, which may be the debug package or the one with the sources.

    Only packages are looked at: nothing that came over the network may lead to a local file.
    """
    own = {f.origin: f.facts.build_id for f in files if f.facts.has_dwarf and f.facts.build_id}
    own_ids, received = set(own.values()), {file.digest for file in files if file.facts.has_dwarf}
    if offers:
        build_ids = own_ids | await store.sources.related_builds([o.source.origin for o in offers])
    else:
        build_ids = {own[origin] for origin in await store.sources.with_offers(own)}
    for build_id in build_ids:
        build = await find_build(store.catalog, build_id)
        if build is not None and build.manifest.dwarf:
            with contextlib.suppress(MalformedError):  # a lookup will name the damage
                # An upload of other code under a copied id has that other build's sources.
                its_own = offers if any(file.digest in received for file in build.fitting) else ()
                sources = await match_offers(store, pool, build, options, its_own)
                await store.sources.link(build.manifest.dwarf, sources)


async def link_upstream_source(
    store: Store, file: Path, url: str, dwarf_digest: str, name: str, options: ScanOptions
) -> None:
    """Stores `file`, which was downloaded from `url`, as the DWARF file's source of that name."""

    def put() -> StagedBlob:
        with scratch_directory(store.storage.scratch) as directory:
            blob = stage([file.read_bytes()], directory / "source", options.compression_level, None)
            store.storage.blobs.publish([blob])
        return blob

    origin = FileOrigin(OriginKind.UPSTREAM, url, int(time.time()))
    while True:
        _, digest, size, stored_size = await asyncio.to_thread(put)
        source = StoredSource(digest, size, stored_size, int(origin.kind.trust), origin, name)
        with contextlib.suppress(SweptError):  # `gc` took the blob, so it is written again
            return await store.sources.link(dwarf_digest, [source])
