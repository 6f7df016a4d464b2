"""How lookups share the work on a build. Each test decides when a worker's job ends, and how."""

import asyncio
import contextlib
from collections import Counter
from typing import NamedTuple
from unittest import mock

import pytest

from indexer.base.errors import JobTimeoutError
from indexer.base.limits import Budgets, Limits
from indexer.store.store import open_store
from symserver.artifacts.usage import Usage
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.engine import encode_module
from symserver.symbolize.lookup import Lookup
from symserver.symbolize.query import Query
from symserver.wire.provider import decode_answer
from symserver.wire.request import Module, Request
from symserver.wire.response import ModuleResult
from tests.store.support import Indexer
from tests.support.finders import store_only_finder
from tests.support.tools import build_id, build_program, symbols

OTHER_BUILD = "0b" * 20
OPENING = {"load_symbols": 1, "load_unit_map": 1}


def unit_source(kilobytes, *functions):
    fields = "".join(f"int {'f' * 1000}{number};" for number in range(kilobytes))
    lines = [f"int {name}(void) {{ return 1; }}\n" for name in functions]
    return "".join(lines) + f"struct {{ {fields} }} *types_of_{functions[0]};\n"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """`left` and `right` have units that each fill a job. `first` and `second` share a huge one."""
    sources = {
        "left.c": unit_source(400, "left"),
        "right.c": unit_source(400, "right", "main"),
        "huge.c": unit_source(1100, "first", "second"),
    }
    directory = tmp_path_factory.mktemp("sharing")
    built = build_program(directory, "gcc -g -fno-merge-debug-strings", sources)
    ids = bytes.fromhex(build_id(built)), bytes.fromhex(OTHER_BUILD)
    (directory / "other").write_bytes(built.read_bytes().replace(*ids))
    return built


PLACES = {
    "left": ("left.c", 1),
    "right": ("right.c", 1),
    "first": ("huge.c", 1),
    "second": ("huge.c", 2),
}


class HeldJob(NamedTuple):
    arguments: tuple
    permission: asyncio.Future

    def release(self):
        self.permission.set_result(None)

    def fail(self):
        self.permission.set_exception(JobTimeoutError("it took too long"))


class HoldingRunner:
    """Runs the real jobs in this process. One whose name is in `holds` waits for the test."""

    size = 2

    def __init__(self, storage):
        self.storage = storage
        self.holds = set()
        self.held = asyncio.Queue()
        self.started = Counter()

    async def run(self, job, manifest, *arguments):
        self.started[job.__name__] += 1
        if job.__name__ in self.holds:
            held = HeldJob(arguments, asyncio.get_running_loop().create_future())
            self.held.put_nowait(held)
            await held.permission
        return job(self.storage, manifest, *arguments)


class Rig:
    def __init__(self, program, store, finder, budgets):
        self.runner, self.background = HoldingRunner(store.storage), HoldingRunner(store.storage)
        self.builds = OpenBuilds(self.runner, self.background, budgets)
        self._finder = finder
        self._build_id, self._symbols = build_id(program), symbols(program)

    def lookup(self, *functions, build=None):
        module = Module(build or self._build_id, [self._symbols[name][0] for name in functions])
        return Lookup(Query(module, "module"), self._finder, self.builds)

    def start(self, *functions):
        """A lookup in a task of its own, as a request has it."""
        return asyncio.create_task(finish(self.lookup(*functions)))

    async def join(self, *functions):
        """Like `start`, but returns only when the lookup has asked for its units."""
        lookup = self.lookup(*functions)
        steps = lookup.steps()
        await anext(steps)
        task = asyncio.create_task(finish(lookup, steps))
        await asyncio.sleep(0)  # lets the task run up to its first wait
        return task

    async def ask(self, *functions, build=None):
        return await finish(self.lookup(*functions, build=build))

    async def held(self, count):
        return [await self.runner.held.get() for _ in range(count)]


async def finish(lookup, steps=None):
    async for _ in steps or lookup.steps():
        pass
    return decode_answer(b"".join(encode_module(lookup, Request([]))), ModuleResult)


def assert_found(module, *functions):
    assert module.status == "found"
    assert [
        [(frame.function, frame.file.rpartition("/")[2], frame.line) for frame in result.frames]
        for result in module.results
    ] == [[(name, *PLACES[name])] for name in functions]


@pytest.fixture
def play(workers, program, tmp_path):
    """Runs a scenario against a store of its own, in which nothing has been decoded."""
    Indexer(*workers, tmp_path).scan(program, program.with_name("other"))

    async def run(scenario, budgets):
        options = {"cache_size": budgets.cache_size, "limits": Limits(), "create": False}
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(asyncio.timeout(120))  # only a deadlock gets here
            store = await stack.enter_async_context(open_store(tmp_path, **options))
            usage = Usage(store.catalog.database, 0)
            stack.push_async_callback(usage.close)
            finder = store_only_finder(store, usage)
            rig = Rig(program, store, finder, budgets)
            stack.push_async_callback(rig.builds.close)
            await finder.find(build_id(program))  # from now on it answers without waiting
            await scenario(rig)

    for path in tmp_path.glob("cache/*/*"):
        path.unlink()
    return lambda scenario, budgets: asyncio.run(run(scenario, budgets))


def scenario(**budgets):
    """Makes a test of a coroutine that takes a `Rig`."""

    def make_test(steps):
        def test(play):
            play(steps, Budgets(**{"prepare_after": 0} | budgets))

        return test

    return make_test


@scenario()
async def test_requests_share_one_open_and_one_decode(rig):
    rig.runner.holds = {*OPENING, "decode_units"}
    requests = [rig.start("left") for _ in range(3)]
    for job in await rig.held(2):
        job.release()
    [decode] = await rig.held(1)
    requests.append(await rig.join("left"))
    decode.release()
    modules = [*await asyncio.gather(*requests), await rig.ask("left")]
    for module in modules:
        assert_found(module, "left")
    assert rig.runner.started == OPENING | {"decode_units": 1}
    assert sum(module.stats.units_decoded for module in modules) == 1


@scenario()
async def test_the_request_that_began_an_open_may_be_cancelled(rig):
    rig.runner.holds = {*OPENING}
    leaving, staying = rig.start("left"), rig.start("left")
    jobs = await rig.held(2)
    leaving.cancel()
    await asyncio.wait([leaving])
    for job in jobs:
        job.release()
    assert_found(await staying, "left")
    assert rig.runner.started == OPENING | {"decode_units": 1}


@scenario()
async def test_the_request_that_began_a_decode_may_be_cancelled(rig):
    rig.runner.holds = {"decode_units", "decode_addresses"}
    leaving, staying = await rig.join("left", "first"), await rig.join("left", "first")
    jobs = await rig.held(2)
    leaving.cancel()
    await asyncio.wait([leaving])
    for job in jobs:
        job.release()
    assert_found(await staying, "left", "first")
    assert rig.runner.started == OPENING | {"decode_units": 1, "decode_addresses": 1}


@scenario()
async def test_a_failed_decode_fails_only_its_units_and_is_tried_again(rig):
    rig.runner.holds = {"decode_units"}
    both = await rig.join("left", "right")
    only_left, only_right = await rig.join("left"), await rig.join("right")
    left, right = await rig.held(2)
    left.fail()
    right.release()
    module = await both
    assert (module.status, module.retryable, module.hint) == ("timeout", True, "it took too long")
    assert [result.reasons for result in module.results] == [["module_unavailable"], []]
    assert [frame.function for frame in module.results[1].frames] == ["right"]
    assert (await only_left).status == "timeout"
    assert_found(await only_right, "right")
    again = await rig.join("left", "right")
    [retry] = await rig.held(1)
    assert retry.arguments == left.arguments
    retry.release()
    assert_found(await again, "left", "right")


@scenario()
async def test_a_failed_open_fails_all_who_wait_and_is_tried_again(rig):
    rig.runner.holds = {"load_symbols"}
    requests = [rig.start("left"), rig.start("right")]
    [job] = await rig.held(1)
    job.fail()
    assert [module.status for module in await asyncio.gather(*requests)] == ["timeout"] * 2
    rig.runner.holds = set()
    assert_found(await rig.ask("left"), "left")


@scenario()
async def test_a_partial_decode_answers_only_for_its_own_addresses(rig):
    rig.runner.holds = {"decode_addresses"}
    requests = [await rig.join("first"), await rig.join("first")]
    [partial] = await rig.held(1)
    assert_found(await rig.ask("first", "second"), "first", "second")
    partial.release()
    for request in requests:
        assert_found(await request, "first")
    # The partial table, which came last, has not replaced the whole one.
    assert_found(await rig.ask("second"), "second")
    assert rig.runner.started == OPENING | {"decode_addresses": 1, "decode_units": 1}


@scenario()
async def test_a_partial_decode_is_kept_for_the_same_stack(rig):
    for _ in range(2):
        assert_found(await rig.ask("first"), "first")
    assert rig.runner.started == OPENING | {"decode_addresses": 1}


@scenario()
async def test_in_a_large_build_small_units_are_decoded_in_part_too(rig):
    with mock.patch("symserver.symbolize.builds._LARGE_BUILD", 1 << 20):
        rig.runner.size = 1
        module = await rig.ask("left", "right", "first")
        assert_found(module, "left", "right", "first")
        assert module.stats.units_decoded == 3
        assert rig.runner.started == OPENING | {"decode_addresses": 2}
        assert_found(await rig.ask("second", "right"), "second", "right")
        assert rig.runner.started == OPENING | {"decode_addresses": 2, "decode_units": 1}


@scenario()
async def test_after_a_failed_partial_decode_the_whole_unit_is_decoded(rig):
    rig.runner.holds = {"decode_addresses"}
    request = await rig.join("first")
    [partial] = await rig.held(1)
    partial.fail()
    assert (await request).status == "timeout"
    assert_found(await rig.ask("first"), "first")
    assert rig.runner.started == OPENING | {"decode_addresses": 1, "decode_units": 1}


@scenario(memory_size=1, cache_size=0)
async def test_a_lookup_outlives_the_eviction_of_its_build(rig):
    rig.runner.holds = {"decode_units"}
    request = await rig.join("left", "right")
    jobs = await rig.held(2)
    assert_found(await rig.ask("first", build=OTHER_BUILD), "first")
    for job in jobs:
        job.release()
    assert_found(await request, "left", "right")
    # The tables that came late have not brought the evicted build back in place of the other.
    await rig.ask("first", build=OTHER_BUILD)
    assert rig.runner.started["load_symbols"] == 2
    await rig.ask("first")
    assert rig.runner.started["load_symbols"] == 3


@scenario(prepare_after=2)
async def test_a_build_in_demand_is_prepared_once(rig):
    rig.background.holds = {"outline"}
    before = asyncio.all_tasks()
    await rig.ask("left")
    outline = await rig.background.held.get()
    for _ in range(5):
        assert_found(await rig.ask("left"), "left")
    outline.release()
    await asyncio.wait(asyncio.all_tasks() - before)
    for _ in range(5):
        assert_found(await rig.ask("left", "right", "second"), "left", "right", "second")
    assert asyncio.all_tasks() <= before
    assert rig.background.started == {"outline": 1, "build_shard": 1}
    assert rig.runner.started == OPENING | {"decode_units": 1}


@scenario(prepare_after=2)
async def test_a_failed_prepare_is_not_repeated_and_costs_no_table(rig):
    rig.background.holds = {"outline"}
    before = asyncio.all_tasks()
    await rig.ask("left")
    (await rig.background.held.get()).fail()
    await asyncio.wait(asyncio.all_tasks() - before)
    for _ in range(10):
        assert_found(await rig.ask("left"), "left")
    assert asyncio.all_tasks() <= before
    assert rig.runner.started == OPENING | {"decode_units": 1}


@scenario()
async def test_a_partial_decode_counts_against_the_budget_until_it_is_replaced(rig):
    lookup = rig.lookup("first")
    await finish(lookup)
    build = await rig.builds.open(lookup.manifest, None)
    with_partial = build.size
    await rig.ask("second")
    with_whole = build.size
    assert not build.partial_decodes
    build.drop_tables()
    assert with_partial > build.size
    await rig.ask(*["first"] * 1000)  # too many addresses for a partial decode
    assert build.size == with_whole


@scenario()
async def test_a_build_that_outgrows_the_budget_keeps_some_of_its_tables(rig):
    lookup = rig.lookup("left", "right")
    await finish(lookup)
    build = await rig.builds.open(lookup.manifest, None)
    build.shrink_to(build.size - 1)
    again = await rig.ask("left", "right")
    assert_found(again, "left", "right")
    assert again.stats.units_decoded == 1


@scenario(prepare_after=2)
async def test_closing_leaves_no_task(rig):
    before = asyncio.all_tasks()
    rig.background.holds = {"outline"}
    await rig.ask("left")
    jobs = [await rig.background.held.get()]
    rig.runner.holds = {*OPENING, "decode_units", "decode_addresses"}
    requests = [await rig.join("right", "first")]
    requests.append(asyncio.create_task(rig.ask("left", build=OTHER_BUILD)))
    jobs += await rig.held(4)
    await rig.builds.close()
    assert all(job.permission.cancelled() for job in jobs)
    await asyncio.wait(requests)
    assert asyncio.all_tasks() <= before
