"""Builds a build's whole table ahead of its lookups."""

import asyncio
from collections.abc import Awaitable, Iterable

from indexer.store.manifest import Manifest
from indexer.tables import jobs, keys
from indexer.tables.runner import JobRunner


async def prepare(runner: JobRunner, manifest: Manifest) -> bool:
    """Returns whether there was anything left to build."""
    if not runner.storage.derived.has(keys.symbols(manifest)):  # build these two in parallel
        first = (jobs.load_symbols, jobs.load_unit_map)
        await _all(runner.run(job, manifest) for job in first)
    missing, _ = await runner.run(jobs.outline, manifest, False)
    await _all(runner.run(jobs.build_shard, manifest, shard) for shard in missing)
    return bool(missing)


async def _all(work: Iterable[Awaitable[object]]) -> None:
    """Waits for every job to end, and only then raises the first error."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
