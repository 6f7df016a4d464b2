"""The tables of the builds in use, and the worker jobs that make them.

Requests share each job. It is a task of its own, so no request that goes away can cancel it.
"""

import asyncio
import logging
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from indexer.base.errors import Error
from indexer.base.limits import Budgets
from indexer.base.source import Bytes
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

Value = TypeVar("Value")
Units = TypeVar("Units", bound=Collection[int])
Tables: TypeAlias = dict[int, FrameTable]  # by unit

# Each open build keeps a few descriptors, for its mapped files.
_OPEN_BUILDS = 512
# Bytes of .debug_info in one job: enough to outweigh the trip, too few to hog a worker.
_SMALLEST_JOB, _LARGEST_JOB = 256 * 1024, 4 << 20
_LARGE_UNIT = 1 << 20
_STACK = 256  # addresses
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
        self.loading: dict[int, asyncio.Task[Tables]] = {}
        self.glimpses: dict[int, tuple[set[int], asyncio.Task[Tables]]] = {}
        self.size = symbols.size + unit_map.size
        # The keys of the shards that other nodes have built, and when that was asked.
        self.shared: set[str] = set()
        self.listing: tuple[float, asyncio.Task[set[str]]] | None = None
        # Requests answered and units decoded since the last attempt to prepare it.
        self.use = 0
        self.has_decoded = False
        self.is_preparing = False

    def drop_tables(self) -> None:
        self.tables = {}
        self.size = self.symbols.size + self.unit_map.size


class OpenBuilds:
    def __init__(self, runner: JobRunner, background: JobRunner, budgets: Budgets) -> None:
        self.counts = Counts()
        self._storage = runner.storage
        self._runner = runner
        self._background = background
        self._memory = budgets.memory_size
        self._prepare_after = budgets.prepare_after
        self._open: OrderedDict[str, OpenBuild] = OrderedDict()
        self._opening: dict[str, asyncio.Task[OpenBuild]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def open(self, manifest: Manifest, stats: Stats) -> OpenBuild:
        revision = manifest.revision
        if revision in self._open:
            self._open.move_to_end(revision)
            return self._open[revision]
        if revision not in self._opening:
            self._opening[revision] = self._spawn(self._load(manifest, stats))
        return await asyncio.shield(self._opening[revision])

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
            listing = self._spawn(asyncio.to_thread(derived.kept_among, every))
            build.listing = time.monotonic(), listing
        build.shared = await asyncio.shield(build.listing[1])

    def tables_for(
        self, build: OpenBuild, batch: Batch, stats: Stats
    ) -> tuple[Tables, dict[asyncio.Task[Tables], list[int]]]:
        """The tables at hand, and for the other units the tasks that will bring theirs."""
        units = batch.units
        ready = {unit: build.tables[unit] for unit in units if unit in build.tables}
        self.counts.units_in_memory += len(ready)
        if len(ready) == len(units):
            return ready, {}
        by_shard = defaultdict(list)
        for unit in sorted(unit for unit in units if unit not in ready):
            if unit not in build.loading:
                by_shard[build.unit_map.shard_of(unit)].append(unit)
        cold = []
        for shard, members in by_shard.items():
            key = keys.shard(build.manifest, shard, self._storage.limits)
            if key in build.shared or self._storage.derived.has(key):
                self._start(build, members, self._read_shard(build, shard, members, stats))
            else:
                cold += members
        glimpses = self._glimpse(build, batch, cold, stats) if batch.size <= _STACK else {}
        cold = [unit for unit in cold if unit not in glimpses]
        for members in _split_evenly(build.unit_map, cold, self._runner.size):
            self._start(build, members, self._decode(build, members, stats))
        pending = defaultdict(list)
        for unit in units:
            if unit not in ready:
                pending[glimpses.get(unit) or build.loading[unit]].append(unit)
        return ready, pending

    def _glimpse(
        self, build: OpenBuild, batch: Batch, units: Sequence[int], stats: Stats
    ) -> dict[int, asyncio.Task[Tables]]:
        """The first stack in a large unit gets a table of only its own addresses.

        Most of the cost of a C++ unit is thousands of names, of which one stack needs a few.
        """
        tasks = {}
        for unit in sorted(units, key=build.unit_map.unit_size, reverse=True):
            if build.unit_map.unit_size(unit) < _LARGE_UNIT:
                break
            addresses = {batch.targets.at(position) for position in batch.positions_in([unit])}
            if unit not in build.glimpses:
                work = self._run(jobs.decode_addresses, build, {unit: list(addresses)}, stats)
                build.glimpses[unit] = addresses, self._spawn(work)
            known, task = build.glimpses[unit]
            if addresses <= known and not (task.done() and task.exception()):
                tasks[unit] = task
        return tasks

    def note_use(self, build: OpenBuild, stats: Stats) -> None:
        """Has the whole table built once a build proves to be in demand."""
        build.use += 1 + stats.units_decoded
        if 0 < self._prepare_after <= build.use and build.has_decoded and not build.is_preparing:
            build.is_preparing = True
            self._spawn(self._prepare(build))

    def _spawn(self, work: Coroutine[Any, Any, Value]) -> asyncio.Task[Value]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # marks it as seen: whoever waited for it may have gone

    def _start(
        self, build: OpenBuild, units: Sequence[int], work: Coroutine[Any, Any, Tables]
    ) -> None:
        task = self._spawn(work)
        build.loading.update(dict.fromkeys(units, task))

        def forget(_: object) -> None:
            for unit in units:
                del build.loading[unit]

        task.add_done_callback(forget)

    async def _load(self, manifest: Manifest, stats: Stats) -> OpenBuild:
        async def load(key: str, job: Callable[[Storage, Manifest], jobs.Done[bytes]]) -> Bytes:
            data: Bytes | None = await asyncio.to_thread(self._storage.derived.read, key)
            if data is None:
                data, read = await self._runner.run(job, manifest)
                stats.bytes_read += read
            return data

        try:
            unit_map, symbols = await asyncio.gather(
                self._spawn(load(keys.unit_map(manifest), jobs.load_unit_map)),
                self._spawn(load(keys.symbols(manifest), jobs.load_symbols)),
            )
        finally:
            del self._opening[manifest.revision]
        build = OpenBuild(manifest, SymbolTable(symbols), UnitMap(unit_map))
        self._open[manifest.revision] = build
        self._evict()
        return build

    async def _read_shard(
        self, build: OpenBuild, shard: int, units: Sequence[int], stats: Stats
    ) -> Tables:
        key = keys.shard(build.manifest, shard, self._storage.limits)
        data = await asyncio.to_thread(self._storage.derived.read, key)
        if data is None:  # damaged, or just trimmed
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
            self._evict()
            if build.size > self._memory:
                build.drop_tables()
        return tables

    def _evict(self) -> None:
        size = sum(build.size for build in self._open.values())
        while len(self._open) > 1 and (size > self._memory or len(self._open) > _OPEN_BUILDS):
            size -= self._open.popitem(last=False)[1].size

    async def _prepare(self, build: OpenBuild) -> None:
        try:
            await prepare(self._background, build.manifest)
            build.drop_tables()
            build.has_decoded = False
        except Error as error:
            log.warning("cannot prepare revision %s: %s", build.manifest.revision, error)
        finally:
            build.use = 0
            build.is_preparing = False


def _by_unit(data: Bytes) -> Tables:
    table = FrameTable(data)
    return dict.fromkeys(table.units, table)


def _split_evenly(unit_map: UnitMap, units: Sequence[int], workers: int) -> Iterator[list[int]]:
    share = sum(map(unit_map.unit_size, units)) // (2 * workers)
    target = min(max(share, _SMALLEST_JOB), _LARGEST_JOB)
    job: list[int] = []
    size = 0
    for unit in units:
        job.append(unit)
        size += unit_map.unit_size(unit)
        if size >= target:
            yield job
            job, size = [], 0
    if job:
        yield job
