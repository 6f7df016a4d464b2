"""The step of a scan that gives newly stored DWARF its sources."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence

from indexer.base.errors import MalformedError
from indexer.base.workers.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.sources.linking import Disk, match_offers, modified_ns, snapshot
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.records import StoredSource
from indexer.store.catalog.sources import Awaiting
from indexer.store.manifest import find_build
from indexer.store.store import OWN_NAMES, Store


class SourcePass:
    """Serves one page of the files that await sources."""

    def __init__(
        self, store: Store, pool: WorkerPool, roots: Sequence[str], options: ScanOptions
    ) -> None:
        self._store = store
        self._pool = pool
        self._options = options
        self._directories = [root for root in roots if os.path.isdir(root)]
        self._has_roots = bool(options.source_roots or options.source_maps)
        self._with_offers: set[FileOrigin] = set()

    async def plan(self, awaiting: Sequence[Awaiting]) -> list[Awaiting]:
        """Returns the DWARF files whose sources may be on disk or in a related package.

        Listing a file's sources means inflating its DWARF, so the others, such as most of a
        distribution's, are skipped. A request for a source still searches every package's offers.
        """
        sources = self._store.sources
        self._with_offers = await sources.with_offers([file.origin for file in awaiting])
        work = {
            f.digest: f for f in awaiting if self._looks_on_disk(f) or f.origin in self._with_offers
        }
        await sources.stop_waiting({file.digest for file in awaiting} - work.keys())
        return list(work.values())

    async def link(self, files: Sequence[Awaiting]) -> int:
        """Returns how many sources were found. After an error the next scan tries again."""
        store = self._store
        found: dict[str, list[StoredSource]] = defaultdict(list)  # by the DWARF file's digest
        on_disk = []
        forbidden = [str(store.directory / name) for name in OWN_NAMES]
        for file in files:
            build = await find_build(store.catalog, file.build_id)
            if build is None or build.manifest.dwarf is None:
                continue
            if file.origin in self._with_offers:
                own = await store.sources.offered_by(file.origin.path)
                with contextlib.suppress(MalformedError):  # a lookup will name the damage
                    offers = await match_offers(store, self._pool, build, self._options, own)
                    found[build.manifest.dwarf] += offers
            if self._looks_on_disk(file) and _is_loose(file):
                disk = Disk(self._directories, forbidden, modified_ns(file.origin.path))
                on_disk.append((build.manifest, disk))
            elif self._looks_on_disk(file):
                # A package was built elsewhere: a file at the same path here is another file.
                on_disk.append((build.manifest, Disk([], forbidden, None)))
        if on_disk:
            copies = await self._pool.run(
                snapshot,
                *(store.storage, on_disk, self._options),
                timeout=store.storage.limits.index_timeout,
                setting="index_timeout",
            )
            from_packages = await store.sources.linked_from_packages(
                [m.primary for m, _ in on_disk]
            )
            for (manifest, disk), sources in zip(on_disk, copies, strict=True):
                found[manifest.primary] += sources
                if disk.directories:  # the tree that it was built in knows better than any package
                    names = {source.name for source in sources}
                    beaten = [link for link in from_packages if link.name in names]
                    await store.sources.unlink([manifest.primary], beaten)
        await store.sources.link_all(found)
        await store.sources.stop_waiting([file.digest for file in files])
        return sum(len({source.name for source in sources}) for sources in found.values())

    def _looks_on_disk(self, file: Awaiting) -> bool:
        return self._has_roots or (_is_loose(file) and bool(self._directories))


def _is_loose(file: Awaiting) -> bool:
    """Whether the DWARF file itself lies on this machine, where it may have been built."""
    return file.origin.kind is OriginKind.SCAN and not file.origin.members
