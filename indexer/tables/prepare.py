"""Builds a build's whole table ahead of its lookups."""

import asyncio

from indexer.base.pool import WorkerPool
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import jobs


async def prepare(pool: WorkerPool, storage: Storage, manifest: Manifest) -> bool:
    """Whether there was anything left to build."""
    timeout = storage.limits.decode_timeout
    missing, _ = await pool.run(jobs.outline, storage, manifest, False, timeout=timeout)
    builds = (pool.run(jobs.build_shard, storage, manifest, n, timeout=timeout) for n in missing)
    for outcome in await asyncio.gather(*builds, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    return bool(missing)
