"""The tables of the builds in use, and the worker jobs that make them.

Requests that need the same table share one job, which is dropped if they all go before it begins.
"""

import asyncio
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from indexer.base.errors import Error
from indexer.base.groups import in_groups
from indexer.base.limits import Budgets
from indexer.base.lru import LruCache
from indexer.base.source import Bytes
from indexer.base.tasks import SharedTasks
from indexer.base.working_set import WorkingSet
from indexer.store.cache.derived import CacheRefusedError
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import jobs, keys
from indexer.tables.frames import FrameTable
from indexer.tables.running.prepare import prepare
from indexer.tables.running.runner import JobRunner
from indexer.tables.running.small_jobs import SmallJobs
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitMap
from symserver.symbolize.batch import Batch
from symserver.symbolize.open_build import OpenBuild, PartialDecode, Tables, by_unit, read_table
from symserver.wire.response import Stats

# A job decodes this many bytes of .debug_info. Fewer would not be worth the trip to a worker, and
# more would keep that worker from other requests for too long.
_SMALLEST_JOB, _LARGEST_JOB = 256 * 1024, 4 << 20
# A unit of at least this many bytes is decoded in part for a request of at most so many addresses.
_LARGE_UNIT, _LARGEST_STACK = 1 << 20, 256
# With this many bytes of .debug_info every unit counts as large, because the names of even a small
# one lie scattered over megabytes of strings, all of which would have to be decompressed.
_LARGE_BUILD = 32 << 20
# A partial decode reads a page or two of each section, which is as much work as this many bytes.
_PARTIAL_OVERHEAD = 512 * 1024
_LISTING_SECONDS = 10
# A build that needs preparing again has failed, or has lost its table for want of room in the
# cache. Either is likely to happen again, so the next attempt waits this long.
_PREPARE_PAUSE_SECONDS, _PAUSES_REMEMBERED = 3600, 50_000

_TableJob: TypeAlias = Callable[[Storage, Manifest], jobs.Done[bytes]]

log = logging.getLogger(__name__)


class Counts:
    """The work of all lookups so far, for /metrics."""

    def __init__(self) -> None:
        self.addresses = 0
        self.units_in_memory = 0
        self.units_on_disk = 0
        self.units_decoded = 0


class OpenBuilds:
    def __init__(self, runner: JobRunner, background: JobRunner, budgets: Budgets) -> None:
        self.counts = Counts()
        self._storage = runner.storage
        self._runner = runner
        self._background = background
        self._prepare_after = budgets.prepare_after
        # Both are keyed by revision.
        self._open = WorkingSet[str, OpenBuild](budgets.memory_size)
        self._next_prepare_at = LruCache[str, float](_PAUSES_REMEMBERED)
        # The key is a revision for opening, a cache key for loading one table, (build, unit) for
        # decoding, (build, "names") for the name index and a build for preparing.
        self._tasks = SharedTasks()
        self.waiting_for = self._tasks.waiting_for

    async def close(self) -> None:
        await self._tasks.close()

    def new_small_jobs(self) -> SmallJobs:
        return SmallJobs(self._runner, self._tasks)

    async def open(
        self, manifest: Manifest, stats: Stats, small_jobs: SmallJobs | None = None
    ) -> OpenBuild:
        """Give `small_jobs`, here and to `tables_for`, if the build is small and one of many."""
        revision = manifest.revision
        if build := self._open.get(revision):
            return build
        # A prepared build needs no worker at all.
        if small_jobs is None or self._is_on_disk(manifest, 0):
            opening = self._tasks.share(revision, lambda: self._load(manifest, stats))
        else:
            load = functools.partial(self._load_small, manifest, stats, small_jobs)
            opening = self._tasks.share(revision, load)
        return await self._tasks.result_of(opening)

    async def index_names(self, build: OpenBuild, names: Iterable[str], stats: Stats) -> None:
        """Loads the build's name index, if `symbols.named` needs it for any of these names."""

        async def load() -> None:
            key = keys.name_index(build.manifest)
            build.keep_name_index(
                await self._read(key, jobs.load_name_index, build.manifest, stats)
            )
            self._reweigh(build)

        if build.symbols.needs_name_index(names):
            await self._tasks.result_of(self._tasks.share((build, "names"), load))

    async def look_for_shared(self, build: OpenBuild, batch: Batch) -> None:
        """Before units are decoded here, finds out whether another node has done that."""
        derived, limits = self._storage.derived, self._storage.limits
        if not derived.is_shared or all(unit in build.tables for unit in batch.units):
            return
        shards = {build.unit_map.shard_of(unit) for unit in batch.units if unit not in build.tables}
        needed = {keys.shard(build.manifest, shard, limits) for shard in shards}
        if all(map(derived.has, needed.difference(build.shared))):
            return
        if build.listing is None or time.monotonic() > build.listing[0] + _LISTING_SECONDS:
            last = build.unit_map.shard_of(len(build.unit_map))
            every = [keys.shard(build.manifest, shard, limits) for shard in range(last + 1)]
            listing = self._tasks.start(asyncio.to_thread(derived.kept_among, every))
            build.listing = time.monotonic(), listing
        build.shared = await asyncio.shield(build.listing[1])

    def tables_for(
        self, build: OpenBuild, batch: Batch, stats: Stats, small_jobs: SmallJobs | None
    ) -> tuple[Tables, dict[asyncio.Task[Tables], list[int]]]:
        """Returns the tables that are in memory, and the tasks that will load the other units."""
        units = batch.units
        ready = {unit: build.tables[unit] for unit in units if unit in build.tables}
        if not stats.units_decoded:  # otherwise they were decoded just now, to open the build
            self.counts.units_in_memory += len(ready)
        if len(ready) == len(units):
            return ready, {}
        by_shard = defaultdict(list)
        for unit in sorted(unit for unit in units if unit not in ready):
            if not self._tasks.running((build, unit)):
                by_shard[build.unit_map.shard_of(unit)].append(unit)
        cold = []
        for shard, members in by_shard.items():
            key = keys.shard(build.manifest, shard, self._storage.limits)
            if key in build.shared or self._storage.derived.has(key):
                self._start(build, members, self._read_shard(build, shard, members, stats))
            else:
                cold += members
        partial = self._decode_partially(build, batch, cold, stats)
        cold = [unit for unit in cold if unit not in partial]
        for members in _split_evenly(cold, build.unit_map.unit_size, self._runner.size):
            self._start(build, members, self._decode(build, members, stats, small_jobs))
        pending = defaultdict(list)
        for unit in units:
            if unit not in ready:
                task = partial.get(unit) or self._tasks.running((build, unit))
                assert task is not None
                pending[task].append(unit)
        return ready, pending

    def _decode_partially(
        self, build: OpenBuild, batch: Batch, units: Sequence[int], stats: Stats
    ) -> dict[int, asyncio.Task[Tables]]:
        """Gives the first stack that touches a large unit a table of only its own addresses.

        Most of the cost of a C++ unit is thousands of names, of which one stack needs a few. A
        request for other addresses gets no task from here, so the whole unit is decoded for it.
        """
        if batch.size > _LARGEST_STACK:
            return {}
        unit_map, known = build.unit_map, build.partial_decodes
        addresses = {
            unit: {batch.targets.at(position) for position in batch.positions_in([unit])}
            for unit in sorted(units, key=unit_map.unit_size, reverse=True)
            if unit_map.unit_size(unit) >= _LARGE_UNIT
            or (unit_map.info_size >= _LARGE_BUILD and unit_map.is_dwarf(unit))
        }

        def work_of(unit: int) -> int:
            return _PARTIAL_OVERHEAD + unit_map.unit_size(unit)

        new = [unit for unit in addresses if unit not in known or known[unit].task.cancelling()]
        for members in _split_evenly(new, work_of, self._runner.size):
            asked = {unit: list(addresses[unit]) for unit in members}
            task = self._tasks.start(self._decode_addresses(build, asked, stats))
            known.update({unit: PartialDecode(addresses[unit], task) for unit in members})
        return {
            unit: known[unit].task
            for unit, wanted in addresses.items()
            if wanted <= known[unit].addresses and not known[unit].has_failed()
        }

    def note_use(self, build: OpenBuild, stats: Stats) -> None:
        """Starts to prepare the build's whole table once the build proves to be in demand."""
        build.use += 1 + stats.units_decoded
        if 0 < self._prepare_after <= build.use and build.has_decoded:
            revision, now = build.manifest.revision, time.monotonic()
            if now >= (self._next_prepare_at.get(revision) or now):
                self._next_prepare_at.put(revision, now + _PREPARE_PAUSE_SECONDS)
                self._tasks.share(build, lambda: self._prepare(build))

    def _is_on_disk(self, manifest: Manifest, shard: int) -> bool:
        return self._storage.derived.has(keys.shard(manifest, shard, self._storage.limits))

    def _start(
        self, build: OpenBuild, units: Sequence[int], work: Coroutine[Any, Any, Tables]
    ) -> None:
        self._tasks.start(work, *[(build, unit) for unit in units])

    async def _read(self, key: str, job: _TableJob, manifest: Manifest, stats: Stats) -> Bytes:
        data = await asyncio.to_thread(read_table, self._storage.derived, key)
        if data is None:
            data, read = await self._runner.run(job, manifest)
            stats.bytes_read += read
        return data

    async def _load(self, manifest: Manifest, stats: Stats) -> OpenBuild:
        load = functools.partial(self._read, manifest=manifest, stats=stats)
        map_key, symbols_key = keys.unit_map(manifest), keys.symbols(manifest)
        parts = (
            self._tasks.share(map_key, lambda: load(map_key, jobs.load_unit_map)),
            self._tasks.share(symbols_key, lambda: load(symbols_key, jobs.load_symbols)),
        )
        with self._tasks.waiting_for(parts):
            await asyncio.wait(parts)  # for both, so that a retry cannot join one that is failing
        unit_map, symbols = (part.result() for part in parts)
        build = OpenBuild(manifest, SymbolTable(symbols), UnitMap(unit_map))
        self._open.add(manifest.revision, build, build.size)
        return build

    async def _load_small(
        self, manifest: Manifest, stats: Stats, small_jobs: SmallJobs
    ) -> OpenBuild:
        small, read = await small_jobs.run(jobs.load_small_build, manifest)
        self._count(stats, small.units_decoded, read)
        build = OpenBuild(manifest, SymbolTable(small.symbols), UnitMap(small.unit_map))
        if small.frames is not None:
            build.keep(by_unit(small.frames))
        self._open.add(manifest.revision, build, build.size)
        return build

    async def _read_shard(
        self, build: OpenBuild, shard: int, units: Sequence[int], stats: Stats
    ) -> Tables:
        key = keys.shard(build.manifest, shard, self._storage.limits)
        data = await asyncio.to_thread(read_table, self._storage.derived, key)
        if data is None:  # the file is damaged, or the cache has just evicted it
            build.shared = {other for other in build.shared if other != key}
            return await self._decode(build, units, stats, None)
        self.counts.units_on_disk += len(units)
        return self._keep(build, by_unit(data))

    async def _decode(
        self, build: OpenBuild, units: Sequence[int], stats: Stats, small_jobs: SmallJobs | None
    ) -> Tables:
        if small_jobs is None:
            data, read = await self._decode_in_own_job(build.manifest, units)
        else:
            data, read = await small_jobs.run(jobs.decode_small_units, build.manifest, units)
        self._count(stats, len(units), read)
        build.has_decoded = True
        return self._keep(build, by_unit(data))

    async def _decode_in_own_job(
        self, manifest: Manifest, units: Sequence[int]
    ) -> jobs.Done[bytes]:
        return await self._runner.run(jobs.decode_units, manifest, units)

    async def _decode_addresses(
        self, build: OpenBuild, asked: dict[int, list[int]], stats: Stats
    ) -> Tables:
        data, read = await self._runner.run(jobs.decode_addresses, build.manifest, asked)
        self._count(stats, len(asked), read)
        build.has_decoded = True
        tables = dict(zip(asked, map(FrameTable, data), strict=True))
        for unit, table in tables.items():
            build.keep_partial(unit, table)
        self._reweigh(build)
        return tables

    def _count(self, stats: Stats, units_decoded: int, bytes_read: int) -> None:
        stats.units_decoded += units_decoded
        stats.bytes_read += bytes_read
        self.counts.units_decoded += units_decoded

    def _keep(self, build: OpenBuild, tables: Tables) -> Tables:
        build.keep(tables)
        self._reweigh(build)
        return tables

    def _reweigh(self, build: OpenBuild) -> None:
        build.shrink_to(self._open.capacity)
        self._open.reweigh(build.manifest.revision, build, build.size)

    async def _prepare(self, build: OpenBuild) -> None:
        try:
            await prepare(self._background, build.manifest)
        except CacheRefusedError:
            return  # the server warns once about the cache, and not for each build
        except Error as error:
            log.warning("cannot prepare revision %s: %s", build.manifest.revision, error)
            return
        finally:
            build.use = 0
        shards = set(map(build.unit_map.shard_of, [*build.tables, *build.partial_decodes]))
        if all(self._is_on_disk(build.manifest, shard) for shard in shards):
            build.drop_tables()
            self._reweigh(build)
            build.has_decoded = False


def _split_evenly(
    units: Sequence[int], work_of: Callable[[int], int], workers: int
) -> Iterator[list[int]]:
    share = sum(map(work_of, units)) // (2 * workers)
    return in_groups(units, work_of, min(max(share, _SMALLEST_JOB), _LARGEST_JOB))
