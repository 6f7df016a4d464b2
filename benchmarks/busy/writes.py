"""What a stream of uploads costs the downloads of other builds, and other writers."""

import asyncio
import itertools
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import asyncpg

from benchmarks.bench import Bench
from benchmarks.client import REAL_CLIENT, debuginfo_path, request
from benchmarks.errors import require
from benchmarks.product import Server, Store
from benchmarks.report import Row, Table, duration, ratio, verdict
from benchmarks.speed.inputs import SmallBuilds
from benchmarks.speed.load import Load
from tests.support.backends import Postgres, running

_UPLOADS_PER_SECOND = 5
_LEAST_SHARE = 0.9
_WARM_BUILDS = 1000
_SECONDS_PER_TURN = 2
_TURNS = 5
_SECONDS_HELD = 3


class _Uploader:
    def __init__(self, bench: Bench, server: Server, token: str) -> None:
        self._builds, self._port = SmallBuilds(bench), server.port
        self._numbers = itertools.count(_WARM_BUILDS)
        self._token = {"Authorization": f"Bearer {token}"}

    def upload(self, number: int | None = None) -> float:
        """Sends a new build unless given a number. Returns the seconds that it took."""
        content = self._builds.content(next(self._numbers) if number is None else number)
        reply = request(self._port, "/upload/a", content, self._token, "PUT")
        require(reply.status == 200, f"an upload got {reply.status}")
        return reply.seconds

    def upload_until(self, is_over: threading.Event) -> list[float]:
        """Starts each upload on time, whether or not the one before has ended."""
        due, uploads = time.monotonic(), []
        with ThreadPoolExecutor(_UPLOADS_PER_SECOND) as threads:
            while not is_over.wait(due - time.monotonic()):
                uploads.append(threads.submit(self.upload))
                due += 1 / _UPLOADS_PER_SECOND
        return [upload.result() for upload in uploads]


def writes(bench: Bench) -> Iterator[Table]:
    builds, archive = SmallBuilds(bench), bench.new_directory() / "builds.tar.gz"
    builds.write_archive(archive, range(_WARM_BUILDS))
    paths = [debuginfo_path(builds.build_id(number)) for number in range(_WARM_BUILDS)]
    load = Load(bench.new_directory(), paths, 32, REAL_CLIENT)
    throughput: list[Row] = []
    with running(Postgres) as postgres:
        url = postgres.new_catalog()
        for name, env in {"SQLite": {}, "PostgreSQL": {"SYMSERVER_CATALOG": url}}.items():
            store = Store(bench.new_directory(), env)
            store.index(archive)
            token = store.new_token("upload")
            with store.serving() as server:
                uploader = _Uploader(bench, server, token)
                throughput.append({"Catalog": name} | _throughput(bench, load, server, uploader))
                if env:
                    queueing = asyncio.run(_beside_a_stuck_writer(url, builds, uploader))
    title = f"Warm downloads a second, of {_WARM_BUILDS:,} small builds"
    yield Table(title, throughput, "Turns with and without uploads alternate. Rates are medians.")
    yield Table("An upload to PostgreSQL while another build's writer is stuck", [queueing])


def _throughput(bench: Bench, load: Load, server: Server, uploader: _Uploader) -> Row:
    def rate() -> float:
        outcome = load.run(server.port, _SECONDS_PER_TURN)
        return outcome.requests / outcome.seconds

    uploader.upload()  # starts the worker
    load.run(server.port, 2)
    turns = 1 if bench.quick else _TURNS
    alone, beside, uploads = [], [], []
    with ThreadPoolExecutor(1) as thread:
        for _ in range(turns):
            alone.append(rate())
            uploading = thread.submit(uploader.upload_until, is_over := threading.Event())
            try:
                beside.append(rate())
            finally:
                is_over.set()
            uploads += uploading.result()
    kept = ratio(statistics.median(beside), statistics.median(alone))
    return {
        "Alone": round(statistics.median(alone)),
        f"Beside {_UPLOADS_PER_SECOND} uploads a second": round(statistics.median(beside)),
        "An upload takes": duration(statistics.median(uploads)),
        "Ratio": kept,
        "At least 90%": verdict(kept.value >= _LEAST_SHARE),
    }


async def _beside_a_stuck_writer(url: str, builds: SmallBuilds, uploader: _Uploader) -> Row:
    """Locks a file's row, so that an upload of that file stops in the middle of its transaction."""
    holder = await asyncpg.connect(url)
    try:
        await holder.execute("BEGIN")
        await holder.execute("SELECT FROM files WHERE build_id = $1 FOR UPDATE", builds.build_id(0))
        stuck = asyncio.create_task(asyncio.to_thread(uploader.upload, 0))
        while not await holder.fetch("SELECT FROM pg_locks WHERE NOT granted"):
            require(not stuck.done(), "the upload did not stop at the locked row")
            await asyncio.sleep(0.01)
        other = asyncio.create_task(asyncio.to_thread(uploader.upload))
        finished, _ = await asyncio.wait([other], timeout=_SECONDS_HELD)
    finally:
        await holder.close()
    await stuck
    return {"Time": duration(await other), "Does not queue": verdict(bool(finished))}
