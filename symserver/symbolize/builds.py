"""The tables of the builds in use, and the worker jobs that make them.

Requests that need the same table share one job, which is dropped if they all go before it begins.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from indexer.base.errors import Error
from indexer.base.groups import in_groups
from indexer.base.limits import Budgets
from indexer.base.lru import LruCache
from indexer.base.source import Bytes
from indexer.base.tasks import SharedTasks
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import jobs, keys
from indexer.tables.frames import FrameTable
from indexer.tables.prepare import prepare
from indexer.tables.runner import JobRunner
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitMap
from symserver.symbolize.batch import Batch
from symserver.wire.response import Stats

Units = TypeVar("Units", bound=Collection[int])
Tables: TypeAlias = dict[int, FrameTable]  # by unit

# Each open build keeps a few file descriptors for its mapped files, so their number is limited.
_OPEN_BUILDS = 512
# A job decodes this many bytes of .debug_info. Fewer would not be worth the trip to a worker, and
# more would keep that worker from other requests for too long.
_SMALLEST_JOB, _LARGEST_JOB = 256 * 1024, 4 << 20
# A unit of at least this many bytes is decoded in part for a request of at most so many addresses.
_LARGE_UNIT, _LARGEST_STACK = 1 << 20, 256
_LISTING_SECONDS = 10

log = logging.getLogger(__name__)


class Counts:
    """The work of all lookups so far, for /metrics."""

    def __init__(self) -> None:
        self.addresses = 0
        self.units_in_memory = 0
        self.units_on_disk = 0
        self.units_decoded = 0


class OpenBuild:
    def __init__(self, manifest: Manifest, symbols: SymbolTable, unit_map: UnitMap) -> None:
        self.manifest = manifest
        self.symbols = symbols
        self.unit_map = unit_map
        self.tables: Tables = {}
        # By unit: the addresses that its one partial decode covers, and the task that makes it.
        self.partial_decodes: dict[int, tuple[set[int], asyncio.Task[Tables]]] = {}
        self.size = symbols.size + unit_map.size
        # The keys of the shards that other nodes have built.
        self.shared: set[str] = set()
        # When the shared store was last asked for those keys, and the task that asked.
        self.listing: tuple[float, asyncio.Task[set[str]]] | None = None
        # The requests answered plus the units decoded since the last attempt to prepare the build.
        self.use = 0
        self.has_decoded = False

    def drop_tables(self) -> None:
        self.tables = {}
        self.size = self.symbols.size + self.unit_map.size


class OpenBuilds:
    def __init__(self, runner: JobRunner, background: JobRunner, budgets: Budgets) -> None:
        self.counts = Counts()
        self._storage = runner.storage
        self._runner = runner
        self._background = background
        self._prepare_after = budgets.prepare_after
        # Both are keyed by revision. The first limits the builds' size, the second their number.
        self._open: LruCache[str, OpenBuild] = LruCache(budgets.memory_size)
        self._recent: LruCache[str, str] = LruCache(_OPEN_BUILDS, on_evict=self._open.pop)
        # The key is a revision for opening, a cache key for loading one table, (build, unit) for
        # decoding and a build for preparing.
        self._tasks = SharedTasks()
        self.waiting_for = self._tasks.waiting_for

    async def close(self) -> None:
        await self._tasks.close()

    async def open(self, manifest: Manifest, stats: Stats) -> OpenBuild:
        revision = manifest.revision
        if build := self._touch(revision):
            return build
        opening = self._tasks.share(revision, lambda: self._load(manifest, stats))
        return await self._tasks.result_of(opening)

    async def look_for_shared(self, build: OpenBuild, batch: Batch) -> None:
        """Before units are decoded here, finds out whether another node has done that."""
        derived, limits = self._storage.derived, self._storage.limits
        if not derived.is_shared or all(unit in build.tables for unit in batch.units):
            return
        shards = {build.unit_map.shard_of(unit) for unit in batch.units if unit not in build.tables}
        needed = {keys.shard(build.manifest, shard, limits) for shard in shards}
        if all(map(derived.has, needed - build.shared)):
            return
        if build.listing is None or time.monotonic() > build.listing[0] + _LISTING_SECONDS:
            every = [keys.shard(build.manifest, shard, limits) for shard in build.unit_map.shards]
            listing = self._tasks.start(asyncio.to_thread(derived.kept_among, every))
            build.listing = time.monotonic(), listing
        build.shared = await asyncio.shield(build.listing[1])

    def tables_for(
        self, build: OpenBuild, batch: Batch, stats: Stats
    ) -> tuple[Tables, dict[asyncio.Task[Tables], list[int]]]:
        """Returns the tables that are in memory, and the tasks that will load the other units."""
        units = batch.units
        ready = {unit: build.tables[unit] for unit in units if unit in build.tables}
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
        for members in _split_evenly(build.unit_map, cold, self._runner.size):
            self._start(build, members, self._decode(build, members, stats))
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
        tasks = {}
        for unit in sorted(units, key=build.unit_map.unit_size, reverse=True):
            if build.unit_map.unit_size(unit) < _LARGE_UNIT:
                break
            addresses = {batch.targets.at(position) for position in batch.positions_in([unit])}
            if unit not in build.partial_decodes or build.partial_decodes[unit][1].cancelling():
                work = self._run(jobs.decode_addresses, build, {unit: list(addresses)}, stats)
                build.partial_decodes[unit] = addresses, self._tasks.start(work)
            known, task = build.partial_decodes[unit]
            if addresses <= known and not (task.done() and task.exception()):
                tasks[unit] = task
        return tasks

    def note_use(self, build: OpenBuild, stats: Stats) -> None:
        """Starts to prepare the build's whole table once the build proves to be in demand."""
        build.use += 1 + stats.units_decoded
        if 0 < self._prepare_after <= build.use and build.has_decoded:
            self._tasks.share(build, lambda: self._prepare(build))

    def _touch(self, revision: str) -> OpenBuild | None:
        """Returns the build if it is open, and marks it as the most recently used."""
        self._recent.get(revision)
        return self._open.get(revision)

    def _start(
        self, build: OpenBuild, units: Sequence[int], work: Coroutine[Any, Any, Tables]
    ) -> None:
        self._tasks.start(work, *[(build, unit) for unit in units])

    async def _load(self, manifest: Manifest, stats: Stats) -> OpenBuild:
        async def load(key: str, job: Callable[[Storage, Manifest], jobs.Done[bytes]]) -> Bytes:
            data: Bytes | None = await asyncio.to_thread(self._storage.derived.read, key)
            if data is None:
                data, read = await self._runner.run(job, manifest)
                stats.bytes_read += read
            return data

        map_key, symbols_key = keys.unit_map(manifest), keys.symbols(manifest)
        parts = (
            self._tasks.share(map_key, lambda: load(map_key, jobs.load_unit_map)),
            self._tasks.share(symbols_key, lambda: load(symbols_key, jobs.load_symbols)),
        )
        with self._tasks.waiting_for(parts):
            unit_map, symbols = await asyncio.gather(*map(asyncio.shield, parts))
        build = OpenBuild(manifest, SymbolTable(symbols), UnitMap(unit_map))
        self._open.put(manifest.revision, build, build.size)
        self._recent.put(manifest.revision, manifest.revision)
        return build

    async def _read_shard(
        self, build: OpenBuild, shard: int, units: Sequence[int], stats: Stats
    ) -> Tables:
        key = keys.shard(build.manifest, shard, self._storage.limits)
        data = await asyncio.to_thread(self._storage.derived.read, key)
        if data is None:  # the file is damaged, or the cache has just evicted it
            build.shared.discard(key)
            return await self._decode(build, units, stats)
        self.counts.units_on_disk += len(units)
        return self._keep(build, _by_unit(data))

    async def _decode(self, build: OpenBuild, units: Sequence[int], stats: Stats) -> Tables:
        return self._keep(build, await self._run(jobs.decode_units, build, units, stats))

    async def _run(
        self,
        job: Callable[[Storage, Manifest, Units], jobs.Done[bytes]],
        build: OpenBuild,
        units: Units,
        stats: Stats,
    ) -> Tables:
        data, read = await self._runner.run(job, build.manifest, units)
        stats.units_decoded += len(units)
        self.counts.units_decoded += len(units)
        stats.bytes_read += read
        build.has_decoded = True
        return _by_unit(data)

    def _keep(self, build: OpenBuild, tables: Tables) -> Tables:
        if tables.keys() - build.tables.keys():
            build.tables |= tables
            build.size += next(iter(tables.values())).size
            if build.size > self._open.capacity:
                build.drop_tables()
            self._reweigh(build)
        return tables

    def _reweigh(self, build: OpenBuild) -> None:
        """A build that was evicted while a job ran for it stays evicted."""
        revision = build.manifest.revision
        if self._touch(revision) is build:
            self._open.put(revision, build, build.size)

    async def _prepare(self, build: OpenBuild) -> None:
        try:
            await prepare(self._background, build.manifest)
            build.drop_tables()
            self._reweigh(build)
            build.has_decoded = False
        except Error as error:
            log.warning("cannot prepare revision %s: %s", build.manifest.revision, error)
        finally:
            build.use = 0


def _by_unit(data: Bytes) -> Tables:
    table = FrameTable(data)
    return dict.fromkeys(table.units, table)


def _split_evenly(unit_map: UnitMap, units: Sequence[int], workers: int) -> Iterator[list[int]]:
    share = sum(map(unit_map.unit_size, units)) // (2 * workers)
    return in_groups(units, unit_map.unit_size, min(max(share, _SMALLEST_JOB), _LARGEST_JOB))
