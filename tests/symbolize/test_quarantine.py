"""A build that keeps ending workers is set aside, and costs the others nothing."""

import asyncio
import json
import os
import signal

import pytest

from indexer.base.errors import MalformedError, WorkerError
from indexer.base.limits import Limits
from indexer.base.workers.pool import WorkerPool
from indexer.store.catalog import quarantine
from indexer.store.manifest import find_build
from indexer.store.store import open_store
from indexer.tables.running.runner import JobRunner
from tests.store.support import sample  # noqa: F401
from tests.support import product, tools
from tests.symbolize import fatal_jobs


@pytest.fixture
def data(tmp_path, sample):  # noqa: F811
    tools.write_files(tmp_path / "tree", {"other": sample.variant(1)[1]})
    product.index(tmp_path / "data", sample.full, tmp_path / "tree")
    return tmp_path / "data"


def test_timeouts_set_a_build_aside_until_it_is_given_more_time(data, sample):  # noqa: F811
    leaf = tools.address_of(sample.full, "leaf")
    env = {"SYMSERVER_DECODE_TIMEOUT": "0.00001", "SYMSERVER_MAX_WORKER_DEATHS": 2}
    with product.serving(data, "--workers=2", env=env) as server:
        first, second, third = (server.symbolize(sample.build_id, [leaf]) for _ in range(3))
        download = server.get(f"/buildid/{sample.build_id}/debuginfo")
        gsym = server.get(f"/buildid/{sample.build_id}/gsym")
    assert (first["status"], second["status"]) == ("timeout", "timeout")
    assert "decode_timeout" in first["hint"]
    assert (third["status"], third["retryable"]) == ("internal_error", True)
    assert "set aside" in third["hint"] and "max_worker_deaths" in third["hint"]
    assert gsym.status == 503 and b"set aside" in gsym.body
    assert download.body == sample.full.read_bytes()

    [listed] = json.loads(product.symserver("status", "--data", data, "--json").stdout)["set_aside"]
    assert (listed["build_id"], listed["deaths"]) == (sample.build_id, 2)
    assert f"  {sample.build_id} until " in product.symserver("status", "--data", data).stdout
    asked = ("symbolize", "--data", data, "--build-id", sample.build_id, hex(leaf))
    assert "twice" in product.symserver(*asked).stdout


def test_a_queue_of_fatal_jobs_ends_few_workers(data, sample, monkeypatch):  # noqa: F811
    async def scenario():
        pool = WorkerPool(1, 1 << 30)
        async with open_store(data, cache_size=1 << 30, limits=Limits(), create=False) as store:
            runner, catalog = JobRunner(pool, store), store.catalog
            bad = (await find_build(catalog, sample.build_id)).manifest
            good = (await find_build(catalog, sample.variant(1)[0])).manifest
            for _ in range(5):  # an orderly refusal ends no worker
                with pytest.raises(MalformedError):
                    await runner.run(fatal_jobs.refuse, good)
            jobs = [runner.run(fatal_jobs.die, bad) for _ in range(20)]
            errors = await asyncio.gather(*jobs, return_exceptions=True)
            assert all(isinstance(error, WorkerError) for error in errors)
            assert ["set aside" in str(error) for error in errors] == [False] * 3 + [True] * 17
            assert signal.strsignal(signal.SIGKILL) in str(errors[-1])
            assert await runner.run(fatal_jobs.pid, good) != os.getpid()

            [aside] = await quarantine.list_all(catalog.database)
            monkeypatch.setattr(quarantine.time, "time", lambda: aside.until + 1)
            assert await runner.run(fatal_jobs.pid, bad) != os.getpid()
            await pool.close()

    asyncio.run(scenario())
