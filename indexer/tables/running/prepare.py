"""Builds a build's whole table ahead of its lookups, provided that the cache can keep it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from typing import TypeVar

from indexer.base.lru import LruCache
from indexer.base.source import Bytes
from indexer.store.cache.derived import CacheRefusedError, DerivedCache
from indexer.store.manifest import Manifest
from indexer.tables import jobs, keys
from indexer.tables.running.runner import JobRunner
from indexer.tables.unit_map import UnitMap

Result = TypeVar("Result")

# The size of a table, for each byte of code and of .debug_info. For Debian's Python and Ceph, whose
# mixes differ twelvefold, this gives about a tenth too much.
_PER_CODE_BYTE, _PER_DWARF_BYTE = 2.6, 0.55
_SHARD_OVERHEAD = 256

# The room that this process's running prepares are going to fill.
_promised = Counter[DerivedCache]()
# The room to ask for, by cache and revision, where a table has proved larger than its estimate.
_underestimated = LruCache[tuple[DerivedCache, str], int](4096)


async def prepare(runner: JobRunner, manifest: Manifest) -> bool:
    """Returns whether there was anything left to build.

    Raises CacheRefusedError, before any unit is decoded, if the table could not be kept.
    """
    cache = runner.storage.derived
    if not (cache.has(keys.symbols(manifest)) and cache.has(keys.unit_map(manifest))):
        async with _room_for(cache, manifest, 1):
            await _build_maps(runner, manifest)
    missing, _ = await runner.run(jobs.outline, manifest, False)
    if not missing:
        return False
    unit_map: Bytes | None = await asyncio.to_thread(cache.read, keys.unit_map(manifest))
    if unit_map is None:
        unit_map, _ = await runner.run(jobs.load_unit_map, manifest)
    sizes = await asyncio.to_thread(_estimate_sizes, UnitMap(unit_map), missing)
    async with _room_for(cache, manifest, sizes.total()):
        # The largest go first, so that the workers end at about the same time.
        await _all(runner.run(jobs.build_shard, manifest, n) for n, _ in sizes.most_common())
    _underestimated.pop((cache, manifest.revision))
    return True


@contextlib.asynccontextmanager
async def _room_for(cache: DerivedCache, manifest: Manifest, estimate: int) -> AsyncIterator[None]:
    learned = _underestimated.get((cache, manifest.revision)) or 0
    size = max(learned, estimate)
    _promised[cache] += size
    try:
        if learned or not cache.is_shared:  # a bucket has room, until it proves otherwise
            await asyncio.to_thread(cache.require_room, _promised[cache])
        try:
            yield
        except CacheRefusedError as refusal:
            # Doubling keeps the attempts few, however far off the estimate is.
            _underestimated.put((cache, manifest.revision), max(2 * size, refusal.size))
            raise
    finally:
        _promised[cache] -= size


async def _build_maps(runner: JobRunner, manifest: Manifest) -> None:
    cache = runner.storage.derived
    done = await _all(runner.run(job, manifest) for job in (jobs.load_symbols, jobs.load_unit_map))
    # A worker that still had a table in memory has not tried to write it again.
    for key, (table, _) in zip(
        (keys.symbols(manifest), keys.unit_map(manifest)), done, strict=True
    ):
        if not cache.has(key) and not await asyncio.to_thread(cache.keep, key, table):
            raise await asyncio.to_thread(cache.refusal, len(table))


def _estimate_sizes(unit_map: UnitMap, shards: Sequence[int]) -> Counter[int]:
    sizes = Counter[int]()
    for shard in shards:
        units = unit_map.shards[shard]
        code = sum(high - low for unit in units for low, high in unit_map.ranges[unit])
        dwarf = sum(unit_map.unit_size(unit) for unit in units if unit_map.is_dwarf(unit))
        sizes[shard] = int(code * _PER_CODE_BYTE + dwarf * _PER_DWARF_BYTE) + _SHARD_OVERHEAD
    return sizes


async def _all(work: Iterable[Awaitable[Result]]) -> list[Result]:
    """Waits for every job to end, and only then raises the first error."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
