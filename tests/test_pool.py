import asyncio
import mmap
import os
import resource
import signal
import time

import pytest

from indexer.base.errors import JobTimeoutError, LimitError, MalformedError, WorkerError
from indexer.base.workers.pool import WorkerPool
from indexer.base.workers.worker import report_progress
from tests.store.support import is_running


def in_pool(size, scenario):
    async def run():
        pool = WorkerPool(size, 256 << 20)
        try:
            await scenario(pool)
        finally:
            await pool.close()

    asyncio.run(run())


async def start_waiting_job(pool):
    """A job that goes on until SIGUSR1, and its worker's process id."""
    started = asyncio.get_running_loop().create_future()
    job = asyncio.create_task(pool.run(wait_for_signal, timeout=60, on_progress=started.set_result))
    await asyncio.wait([started, job], return_when=asyncio.FIRST_COMPLETED)
    return job, started.result()


def wait_for_signal():
    received = []
    signal.signal(signal.SIGUSR1, lambda *_: received.append(True))
    report_progress(os.getpid())
    while not received:
        time.sleep(0.01)
    return "finished"


def refuse():
    raise MalformedError("bad input")


def test_errors_arrive_and_the_worker_lives_on():
    async def scenario(pool):
        worker = await pool.run(os.getpid, timeout=60)
        with pytest.raises(MalformedError, match="bad input"):
            await pool.run(refuse, timeout=60)
        with pytest.raises(WorkerError, match="a bug in symserver: ZeroDivisionError"):
            await pool.run(divmod, 1, 0, timeout=60)
        with pytest.raises(LimitError, match="max_worker_memory"):
            await pool.run(bytearray, 512 << 20, timeout=60)
        assert await pool.run(bytes.upper, b"a" * 9_000_000, timeout=60) == b"A" * 9_000_000
        assert await pool.run(os.getpid, timeout=60) == worker != os.getpid()

    in_pool(1, scenario)


@pytest.mark.parametrize(
    ("kind", "megabytes", "job", "named"),
    [
        (resource.RLIMIT_AS, 250, (bytearray, 1 << 30), "the limit on address space"),
        (resource.RLIMIT_AS, 250, (mmap.mmap, -1, 1 << 30), "the limit on address space"),
        (resource.RLIMIT_AS, 900, (bytearray, 1 << 30), "max_worker_memory or the limit on add"),
        (resource.RLIMIT_DATA, 200, (bytearray, 1 << 30), "the limit on data"),
    ],
)
def test_a_refusal_names_the_limit_that_was_set_from_outside(kind, megabytes, job, named):
    async def scenario(pool):
        await pool.run(resource.setrlimit, kind, (megabytes << 20,) * 2, timeout=60)
        with pytest.raises(LimitError, match=rf"than {named}.*ulimit -[vd] {megabytes << 10}\)"):
            await pool.run(*job, timeout=60)

    in_pool(1, scenario)


def test_a_worker_that_dies_or_overruns_costs_only_its_job():
    async def scenario(pool):
        neighbour, worker = await start_waiting_job(pool)
        with pytest.raises(WorkerError, match=r"died \(Killed\)"):
            await pool.run(signal.raise_signal, signal.SIGKILL, timeout=60)
        replacement = await pool.run(os.getpid, timeout=60)
        with pytest.raises(JobTimeoutError, match=r"after 0\.05 seconds"):
            await pool.run(time.sleep, 600, timeout=0.05)
        assert not is_running(replacement)
        os.kill(worker, signal.SIGUSR1)
        assert await neighbour == "finished"

    in_pool(2, scenario)


def test_a_cancelled_job_stops_its_worker_and_frees_its_place():
    async def scenario(pool):
        job, worker = await start_waiting_job(pool)
        job.cancel()
        assert await pool.run(abs, -1, timeout=60) == 1
        assert not is_running(worker)

    in_pool(1, scenario)


def test_closing_ends_running_and_queued_jobs():
    async def scenario(pool):
        job, worker = await start_waiting_job(pool)
        queued = asyncio.create_task(pool.run(os.getpid, timeout=60))
        await pool.close()
        outcomes = await asyncio.gather(job, queued, return_exceptions=True)
        assert list(map(type, outcomes)) == [WorkerError, WorkerError]
        assert not is_running(worker)

    in_pool(1, scenario)
