"""Finds a build's source files: among those linked to it, then in packages, then upstream."""

import asyncio
import contextlib
from collections.abc import Sequence

from indexer.base.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.sources.linking import match_offers
from indexer.sources.offers import read_source
from indexer.store.catalog.records import StoredSource
from indexer.store.catalog.removal import SweptError
from indexer.store.store import Store
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.upstreams import Upstreams


class Sources:
    def __init__(
        self,
        finder: StoredBuildFinder,
        store: Store,
        pool: WorkerPool,
        options: ScanOptions,
        upstreams: Upstreams,
    ) -> None:
        self._finder = finder
        self._store = store
        self._pool = pool
        self._options = options
        self._upstreams = upstreams

    async def find(self, build_id: str, keys: Sequence[str]) -> StoredSource | None:
        """`keys` are spellings of one path (see `source_key`), and the first that is found wins."""
        build = await self._finder.find_with(build_id, "debuginfo")
        if build is None or (dwarf := build.manifest.dwarf) is None:
            return None
        catalog = self._store.sources
        sources = await catalog.linked([file.digest for file in build.files], keys)
        if not sources and (self._options.source_maps or await catalog.offered(keys)):
            sources = await match_offers(self._store, self._pool, build, self._options, wanted=keys)
            with contextlib.suppress(SweptError):
                if sources:
                    await catalog.link(dwarf, sources)
        if sources:
            return min(sources, key=lambda source: (keys.index(source.name), -source.trust))
        return await self._upstreams.fetch_source(build_id, dwarf, keys[0])

    async def read(self, source: StoredSource) -> bytes:
        return await asyncio.to_thread(read_source, self._store.storage.blobs, source)
