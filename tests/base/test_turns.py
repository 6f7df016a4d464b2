"""The order in which jobs get workers. A job here is a name, and ends when the test says so."""

import asyncio
import math

import pytest

from indexer.base.tasks import SharedTasks
from indexer.base.workers.requesters import begin_request
from indexer.base.workers.turns import SPARE_SIZES, Turns


class Workshop:
    def __init__(self, size):
        self.turns, self.shared = Turns(size), SharedTasks()
        self.begun = []
        self._ends = {}

    async def job(self, name, size=math.inf):
        async with self.turns.take(size):
            self.begun.append(name)
            self._ends[name] = asyncio.Event()
            await self._ends[name].wait()
        return name

    async def shared_job(self, name):
        return await self.shared.result_of(self.shared.share(name, lambda: self.job(name)))

    async def request(self, *work):
        async def run():
            begin_request()
            return await asyncio.gather(*work)

        task = asyncio.create_task(run())
        await settle()
        return task

    async def end(self, *names):
        for name in names:
            self._ends[name].set()
            await settle()


async def settle():
    """Nothing here waits for a clock or a socket, so a few rounds of the loop run all that can."""
    for _ in range(20):
        await asyncio.sleep(0)


def with_workers(size):
    def make_test(steps):
        def test():
            asyncio.run(steps(Workshop(size)))

        return test

    return make_test


@with_workers(1)
async def test_requests_take_turns(shop):
    await shop.request(*map(shop.job, ["a1", "a2", "a3"]))
    await shop.request(*map(shop.job, ["b1", "b2"]))
    await shop.request(shop.job("c1"))
    await shop.end("a1", "b1", "c1", "a2", "b2")
    assert shop.begun == ["a1", "b1", "c1", "a2", "b2", "a3"]


@with_workers(3)
async def test_a_free_worker_goes_to_the_request_that_has_fewest(shop):
    await shop.request(*map(shop.job, ["a1", "a2", "a3", "a4"]))
    await shop.request(*map(shop.job, ["b1", "b2", "b3"]))
    await shop.end("a1", "b1")
    assert shop.begun == ["a1", "a2", "a3", "b1", "b2"]


@with_workers(1)
async def test_a_shared_job_moves_up_when_a_small_request_needs_it(shop):
    large = await shop.request(*map(shop.shared_job, "abcd"))
    small = await shop.request(shop.shared_job("d"))
    await shop.end("a", "d")
    assert small.result() == ["d"]
    await shop.end("b", "c")
    assert large.result() == list("abcd")
    assert shop.begun == list("adbc")


@with_workers(1)
async def test_it_also_moves_up_through_shared_work_that_waits_for_it(shop):
    async def opening():
        task = shop.shared.share("open", lambda: shop.shared_job("table"))
        return await shop.shared.result_of(task)

    await shop.request(*map(shop.job, "abc"), opening())
    await shop.request(opening())
    await shop.end("a")
    assert shop.begun == ["a", "table"]


@with_workers(1)
async def test_only_the_jobs_that_have_begun_or_are_wanted_outlive_a_request(shop):
    leaving = await shop.request(*map(shop.shared_job, "abcd"))
    staying = await shop.request(shop.shared_job("c"))
    leaving.cancel()
    await settle()
    retry = await shop.request(shop.shared_job("a"))
    await shop.end("a", "c")
    assert (retry.result(), staying.result()) == (["a"], ["c"])
    assert shop.begun == ["a", "c"]


@with_workers(1)
async def test_work_that_was_just_dropped_starts_afresh(shop):
    await shop.request(shop.job("a"))
    dropped = shop.shared.share("b", lambda: shop.job("b"))
    with shop.shared.waiting_for([dropped]):
        await settle()
    again = shop.shared.share("b", lambda: shop.job("b"))
    await shop.end("a", "b")
    assert dropped.cancelled()
    assert again.result() == "b"


@with_workers(1)
async def test_a_job_cancelled_as_its_turn_comes_passes_the_turn_on(shop):
    async with shop.turns.take(math.inf):
        cancelled = asyncio.create_task(shop.job("a"))
        await settle()
        await shop.request(shop.job("b"))
        cancelled.cancel()
    await settle()
    assert shop.begun == ["b"]


@pytest.mark.parametrize("large", [*SPARE_SIZES[1:], 1 << 40])
def test_a_small_job_passes_any_number_of_larger_ones(large):
    async def steps(shop):
        for number in range(10):
            await shop.request(shop.job(number, large))
        await shop.request(shop.job("small", 100))
        spare = [2] if large in SPARE_SIZES else []
        assert shop.begun == [0, 1, *spare, "small"]

    asyncio.run(steps(Workshop(2)))


@with_workers(2)
async def test_the_spare_workers_are_few_and_not_for_a_request_that_has_a_worker(shop):
    await shop.request(*(shop.job(number, 1) for number in range(5)))
    assert shop.begun == [0, 1]
    for size in SPARE_SIZES * 5:
        await shop.request(shop.job(size, size))
    assert shop.begun == [0, 1, *SPARE_SIZES]
