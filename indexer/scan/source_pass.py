"""The step of a scan that gives newly stored DWARF its sources."""

import contextlib
import os
from collections.abc import Sequence

from indexer.base.errors import MalformedError
from indexer.base.pool import WorkerPool
from indexer.scan.link_sources import Disk, match_offers, modified_ns, snapshot
from indexer.scan.options import ScanOptions
from indexer.store.manifest import find_build
from indexer.store.source_catalog import Awaiting
from indexer.store.store import OWN_NAMES, Store


class SourcePass:
    def __init__(
        self, store: Store, pool: WorkerPool, roots: Sequence[str], options: ScanOptions
    ) -> None:
        self._store = store
        self._pool = pool
        self._roots = roots
        self._options = options
        self._directories = [root for root in roots if os.path.isdir(root)]
        self._has_roots = bool(options.source_roots or options.source_maps)

    async def plan(self) -> list[Awaiting]:
        """The files that are worth parsing. Most from distributions are not, and parsing one means
        inflating it. A request still finds what some other package offers."""
        if not self._options.index_sources:
            return []
        sources = self._store.sources
        awaiting = [file for root in self._roots for file in await sources.awaiting(root)]
        work = {f.digest: f for f in awaiting if self._looks_on_disk(f) or f.has_offers}
        await sources.stop_waiting({file.digest for file in awaiting} - work.keys())
        return list(work.values())

    async def link(self, file: Awaiting) -> int:
        """Returns how many sources were found. After an error the next scan tries again."""
        store = self._store
        build = await find_build(store.catalog, file.build_id)
        found = []
        with contextlib.suppress(MalformedError):  # a lookup will name the damage
            if build is not None and file.has_offers:
                own = await store.sources.offered_by(file.path)
                found += await match_offers(store, self._pool, build, self._options, own)
            if build is not None and self._looks_on_disk(file):
                # A package was built elsewhere: a file at the same path here is another file.
                directories = self._directories if file.is_loose else []
                forbidden = [str(store.directory / name) for name in OWN_NAMES]
                disk = Disk(
                    directories, forbidden, modified_ns(file.path) if file.is_loose else None
                )
                found += await self._pool.run(
                    snapshot,
                    *(store.storage, build.manifest, disk, self._options),
                    timeout=store.storage.limits.index_timeout,
                )
        if build is not None and build.manifest.dwarf and found:
            await store.sources.link(build.manifest.dwarf, found)
        await store.sources.stop_waiting([file.digest])
        return len({source.name for source in found})

    def _looks_on_disk(self, file: Awaiting) -> bool:
        return self._has_roots or (file.is_loose and bool(self._directories))
