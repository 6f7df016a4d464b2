"""Questions about the store as a whole, for people: what it holds, and what is amiss."""

import asyncio
from collections.abc import Iterable

import msgspec

from indexer.base.text import path_text
from indexer.store.catalog import quarantine, visits
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.records import Totals
from indexer.store.catalog.repositories.indexes import RepositoryRecord
from indexer.store.store import Store
from symserver.artifacts.misses import Misses
from symserver.artifacts.repositories.offered_overview import describe_repository
from symserver.wire.build_id import catalog_key
from symserver.wire.inventory.status import FailedFile, StoreStatus, Wanted

_MOST_WANTED = 20


async def store_status(
    store: Store, totals: Totals, repositories: Iterable[RepositoryRecord]
) -> StoreStatus:
    database = store.catalog.database
    cache = await asyncio.to_thread(store.storage.derived.health)
    failures = await visits.failures(database)
    return StoreStatus(
        **msgspec.structs.asdict(totals),
        cache_size=cache.size,
        cache_budget=cache.budget,
        cache_problem=cache.problem,
        last_scan=await store.catalog.last_scan(),
        failed=[FailedFile(path_text(visit.path), visit.error or "") for visit in failures],
        set_aside=await quarantine.list_all(database),
        repositories=list(map(describe_repository, repositories)),
    )


async def most_wanted(catalog: Catalog, misses: Misses) -> list[Wanted]:
    """The build-ids that were missed most often. Those whose debug file has arrived since are
    removed from `misses`."""
    while True:
        leaders = misses.counts.most_common(10 * _MOST_WANTED)
        stored = await catalog.files_for({catalog_key(build_id) for build_id, _ in leaders})
        wanted = []
        for build_id, requests in leaders:
            if any(file.facts.is_debuginfo for file in stored.get(catalog_key(build_id), ())):
                del misses.counts[build_id]
            else:
                wanted.append(Wanted(build_id, requests))
        if len(wanted) >= min(_MOST_WANTED, len(leaders)):
            return wanted[:_MOST_WANTED]
