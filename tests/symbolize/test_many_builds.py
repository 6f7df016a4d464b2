"""Requests that name many builds: their jobs go in batches, and their tables stay warm."""

import asyncio
import contextlib
import gc
import os
import resource
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest

from indexer.base.errors import MalformedError, WorkerLostError
from indexer.base.limits import Budgets, Limits
from indexer.base.tasks import SharedTasks
from indexer.base.workers.pool import WorkerPool
from indexer.base.working_set import WorkingSet
from indexer.store.catalog import quarantine
from indexer.store.manifest import find_build
from indexer.store.store import open_store
from indexer.tables import jobs
from indexer.tables.running.runner import JobRunner
from indexer.tables.running.small_jobs import SmallJobs
from symserver.artifacts.usage import Usage
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.engine import Engine, compact_result, run_all
from symserver.symbolize.open_build import read_table
from symserver.wire.expand import expand
from symserver.wire.request import Module, Request
from tests.store.support import Indexer, Sample, blob_path, flip_byte, sample  # noqa: F401
from tests.support import tools
from tests.support.finders import store_only_finder
from tests.symbolize import fatal_jobs

COUNT = 600


@pytest.fixture(scope="module")
def data(workers, sample, tmp_path_factory):  # noqa: F811
    root = tmp_path_factory.mktemp("many")
    tools.write_files(root / "tree", dict(map(sample.variant, range(COUNT))))
    Indexer(*workers, root / "data").scan(root / "tree")
    return root / "data"


class LocalPool:
    """Runs the jobs in this process, and counts the trips that they would have made."""

    size = 2

    def __init__(self):
        self.trips = Counter()

    async def run(self, function, *arguments, **_):
        self.trips[function.__name__] += 1
        await asyncio.sleep(0)
        return function(*arguments)


class Rig:
    def __init__(self, store, finder, sample, budgets):  # noqa: F811
        self.pool, self.store = LocalPool(), store
        runner = JobRunner(self.pool, store)
        self.builds = OpenBuilds(runner, runner, budgets)
        self.finder = finder
        self._engine = Engine(finder, self.builds, runner, None)
        self._leaf = tools.address_of(sample.full, "leaf")
        self.ids = [sample.variant(number)[0] for number in range(COUNT)]

    async def answers(self, ids):
        request = Request([Module(build_id, [self._leaf]) for build_id in ids])
        lookups = self._engine.plan(request)
        await run_all(lookups)
        return [expand(compact_result(lookup, request)) for lookup in lookups]

    async def decoded(self, ids):
        """Checks the answers, and returns how many of the builds had to be decoded."""
        modules = await self.answers(ids)
        assert [functions(module) for module in modules] == [["twice", "leaf"]] * len(ids)
        return sum(bool(module.stats.units_decoded) for module in modules)


def functions(module):
    return [frame.function for frame in module.results[0].frames]


def store_at(data):
    return open_store(data, cache_size=1 << 30, limits=Limits(), create=False)


@contextlib.asynccontextmanager
async def rig_of(data, sample, **budgets):  # noqa: F811
    async with store_at(data) as store:
        usage = Usage(store.catalog.database, 0)
        finder = store_only_finder(store, usage)
        rig = Rig(store, finder, sample, Budgets(**budgets))
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(usage.close)
            stack.push_async_callback(rig.builds.close)
            yield rig


def test_many_small_builds_are_opened_in_batches_and_stay_warm(data, sample, monkeypatch):  # noqa: F811
    monkeypatch.setattr(jobs, "_BATCH_SECONDS", 1000)

    async def scenario():
        async with rig_of(data, sample, prepare_after=2) as rig:
            for build_id in rig.ids:  # so that no lookup waits for the catalog
                await rig.finder.find(build_id)
            assert await rig.decoded(rig.ids) == COUNT
            trips = rig.pool.trips.total()
            assert trips < COUNT / 10
            assert [await rig.decoded(rig.ids) for _ in range(3)] == [0] * 3
            assert rig.pool.trips.total() == trips

    before = set(data.glob("cache/*/*"))
    asyncio.run(scenario())
    assert set(data.glob("cache/*/*")) == before


def test_a_batch_that_is_out_of_time_hands_the_rest_back(data, sample, monkeypatch):  # noqa: F811
    monkeypatch.setattr(jobs, "_BATCH_SECONDS", -1)

    async def scenario():
        async with rig_of(data, sample) as rig:
            assert await rig.decoded(rig.ids[:40]) == 40
            assert rig.pool.trips.total() == 40

    asyncio.run(scenario())


@pytest.mark.parametrize("compiler", ["gcc -g", "gcc -g -gsplit-dwarf"])
def test_only_the_asked_units_of_larger_builds_are_decoded(workers, tmp_path, compiler):
    fields = "".join(f"int field_{number};" for number in range(4000))
    sources = {
        "types.c": f"struct big {{ {fields} }} *keep; int main(void) {{ return 0; }}\n",
        "leaf.c": "int leaf(void) { return 1; }\n",
    }
    program = tools.build_program(tmp_path / "source", compiler, sources)
    larger = Sample(tools.build_id(program), program, None, None)
    tools.write_files(tmp_path / "tree", dict(map(larger.variant, range(20))))
    Indexer(*workers, tmp_path / "data").scan(tmp_path / "tree", tmp_path / "source")

    async def scenario():
        async with rig_of(tmp_path / "data", larger) as rig:
            modules = await rig.answers(rig.ids[:20])
            assert [(functions(m), m.stats.units_decoded) for m in modules] == [(["leaf"], 1)] * 20

    asyncio.run(scenario())


def test_a_damaged_build_costs_only_its_own_answers(workers, sample, tmp_path):  # noqa: F811
    # This process still holds sound copies of what other tests have read, so these builds are new.
    variants = dict(map(sample.variant, range(COUNT, COUNT + 20)))
    tools.write_files(tmp_path / "tree", variants)
    Indexer(*workers, tmp_path / "data").scan(tmp_path / "tree")
    flip_byte(blob_path(tmp_path / "data", sample.variant(COUNT + 7)[1]), 100)

    async def scenario():
        async with rig_of(tmp_path / "data", sample) as rig:
            modules = await rig.answers(list(variants))
            damaged = modules.pop(7)
            assert damaged.status == "internal_error" and "damaged" in damaged.hint
            assert [functions(module) for module in modules] == [["twice", "leaf"]] * 19

    asyncio.run(scenario())


def test_only_the_build_that_kills_a_batch_is_set_aside(workers, sample, tmp_path):  # noqa: F811
    variants = dict(map(sample.variant, range(6)))
    tools.write_files(tmp_path / "tree", variants)
    Indexer(*workers, tmp_path / "data").scan(tmp_path / "tree")
    work = [fatal_jobs.pid, fatal_jobs.refuse, fatal_jobs.die, *[fatal_jobs.pid] * 3]

    async def scenario(pool):
        async with store_at(tmp_path / "data") as store:
            small_jobs = SmallJobs(JobRunner(pool, store), SharedTasks())
            manifests = [(await find_build(store.catalog, each)).manifest for each in variants]
            rounds = []
            for _ in range(4):
                running = map(small_jobs.run, work, manifests)
                first, refused, fatal, *rest = await asyncio.gather(
                    *running, return_exceptions=True
                )
                assert isinstance(refused, MalformedError)
                assert all(isinstance(pid, int) for pid in (first, *rest))
                rounds.append((isinstance(fatal, WorkerLostError), len({first, *rest})))
            # Once it is known to have killed a worker, the build is kept out of the batch.
            assert rounds == [(True, 2), (True, 1), (True, 1), (False, 1)]
            [aside] = await quarantine.list_all(store.catalog.database)
            assert aside.build_id == sample.variant(2)[0]

    async def with_pool():
        pool = WorkerPool(1, 1 << 30)
        try:
            await scenario(pool)
        finally:
            await pool.close()

    asyncio.run(with_pool())


def test_too_little_memory_is_kept_to_and_costs_only_some_builds(data, sample):  # noqa: F811
    budget, step = 1 << 20, 20

    async def scenario():
        async with rig_of(data, sample, memory_size=budget) as rig:
            cycle = rig.ids[:80]

            async def go_round():
                starts = range(0, len(cycle), step)
                return sum([await rig.decoded(cycle[at : at + step]) for at in starts])

            tracemalloc.start()
            try:
                await go_round()
                gc.collect()
                with_builds, _ = tracemalloc.get_traced_memory()
                weight, rig.builds._open = rig.builds._open.weight, WorkingSet(budget)
                gc.collect()
                freed = with_builds - tracemalloc.get_traced_memory()[0]
            finally:
                tracemalloc.stop()
            assert 0.6 * weight < freed <= weight <= budget
            await go_round()
            for _ in range(2):
                assert 0 < await go_round() < len(cycle) / 2

    asyncio.run(scenario())


def test_mapped_tables_leave_most_descriptors_free(data, monkeypatch):
    async def cache_of():
        async with store_at(data) as store:
            return store.storage.derived

    cache, content = asyncio.run(cache_of()), bytes(range(256)) * 2048
    cache.keep("ab-large", content)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (64, 64))

    def held():
        return sum("ab-large" in os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir())

    for _ in range(2):  # the second round gets the descriptors that the first gave back
        gc.collect()
        tables = [read_table(cache, "ab-large") for _ in range(20)]
        assert all(table == content for table in tables)
        assert 0 < held() <= 64 / 8
        tables.clear()
        assert held() == 0


def misses(cache, keys):
    count = 0
    for key in keys:
        if cache.get(key) is None:
            cache.add(key, "value", 1)
            count += 1
    assert cache.weight <= cache.capacity
    return count


@pytest.mark.parametrize("length", [100, 101, 120, 200, 300])
def test_a_cycle_misses_only_what_does_not_fit(length):
    cache = WorkingSet(100)
    assert misses(cache, range(length)) == length
    for _ in range(4):
        assert misses(cache, range(length)) <= length - 99 - (length == 100)


def test_a_new_or_returning_working_set_displaces_the_old_one():
    cache = WorkingSet(100)
    old, new = range(100), range(100, 200)
    assert [misses(cache, keys) for keys in (old, old, new, new)] == [100, 0, 100, 0]
    assert [misses(cache, old) for _ in range(3)][-1] == 0
