"""Builds a build's whole table ahead of its lookups."""

import asyncio
from collections.abc import Awaitable, Iterable

from indexer.base.pool import WorkerPool
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import jobs, keys


async def prepare(pool: WorkerPool, storage: Storage, manifest: Manifest) -> bool:
    """Whether there was anything left to build."""
    timeout = storage.limits.decode_timeout
    if not storage.derived.has(keys.symbols(manifest)):  # beside the unit map, not after it
        first = (jobs.load_symbols, jobs.load_unit_map)
        await _all(pool.run(job, storage, manifest, timeout=timeout) for job in first)
    missing, _ = await pool.run(jobs.outline, storage, manifest, False, timeout=timeout)
    await _all(pool.run(jobs.build_shard, storage, manifest, n, timeout=timeout) for n in missing)
    return bool(missing)


async def _all(work: Iterable[Awaitable[object]]) -> None:
    """Raises the first error only when no job is left running."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
