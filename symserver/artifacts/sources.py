"""Finds a build's source files: linked to it, in packages, in its source package or upstream."""

import asyncio
import contextlib
from collections.abc import Sequence

from indexer.base.errors import DamagedError, LimitError, MalformedError, UpstreamError
from indexer.base.workers.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.sources.linking import match_offers, still_holds
from indexer.sources.offers import read_source
from indexer.store.catalog.records import StoredSource
from indexer.store.catalog.removal import SweptError
from indexer.store.manifest import Build
from indexer.store.store import Store
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.source_packages import SourcePackages
from symserver.artifacts.upstreams import Upstreams


class Sources:
    def __init__(
        self,
        finder: StoredBuildFinder,
        store: Store,
        pool: WorkerPool,
        options: ScanOptions,
        source_packages: SourcePackages,
        upstreams: Upstreams,
    ) -> None:
        self._finder = finder
        self._store = store
        self._pool = pool
        self._options = options
        self._source_packages = source_packages
        self._upstreams = upstreams

    async def find(self, build_id: str, keys: Sequence[str]) -> StoredSource | None:
        """`keys` are spellings of one path (see `source_key`), and the first that is found wins."""
        build = await self._finder.find_with(build_id, "debuginfo")
        if build is None or (dwarf := build.manifest.dwarf) is None:
            return None
        sources = await self._stored(build, dwarf, keys)
        failure = None
        if sources == []:
            try:
                if await self._source_packages.fetch_debug_sources(build, keys):
                    sources = await self._stored(build, dwarf, keys)
                elif source := await self._source_packages.find(build, keys):
                    return source
            except (UpstreamError, MalformedError, LimitError) as error:
                failure = error
        if sources is None:
            return None
        if sources:
            return min(sources, key=lambda source: (keys.index(source.name), -source.trust))
        source = await self._upstreams.fetch_source(build_id, dwarf, keys[0])
        if source is None and failure is not None:
            raise failure
        return source

    async def _stored(
        self, build: Build, dwarf: str, keys: Sequence[str]
    ) -> list[StoredSource] | None:
        """None if different texts are tied. The upstreams would then only return the link."""
        catalog = self._store.sources
        digests = [file.digest for file in build.fitting]
        linked = await catalog.linked(digests, keys)
        sources = [link for link in linked if await still_holds(self._store, build, link)]
        if linked:
            must_choose = len(sources) < len(linked)
        else:
            must_choose = bool(self._options.source_maps or await catalog.offered(keys))
        if must_choose:
            chosen = await match_offers(self._store, self._pool, build, self._options, wanted=keys)
            with contextlib.suppress(SweptError):
                await catalog.link(dwarf, [source for source in chosen if source not in linked])
            sources = [*(link for link in linked if not link.origin.members), *chosen]
            if not sources and await catalog.linked(digests, keys):
                return None
        return sources

    async def read(self, build_id: str, source: StoredSource) -> bytes:
        try:
            return await asyncio.to_thread(read_source, self._store.storage.blobs, source)
        except DamagedError:
            if not await self.repair(build_id, source):
                raise
            return await asyncio.to_thread(read_source, self._store.storage.blobs, source)

    async def repair(self, build_id: str, source: StoredSource) -> bool:
        """Whether the damaged source could be stored again."""
        build = await self._finder.find(build_id)
        return build is not None and await self._source_packages.repair(build, source)
