"""Without being told, a server adds processes while it is saturated, up to the cores it may use."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.base.processors import usable_cores
from symserver.settings import Settings
from symserver.stores import worker_count
from tests.processes.support import Client, answers_of, extra_pids, serving
from tests.store.support import is_running
from tests.support import product, tools
from tests.support.file_server import make_certificates


@pytest.mark.parametrize("uses_tls", [False, True])
def test_open_connections_are_spread_under_load(warm, tmp_path, uses_tls):
    assert usable_cores() > 1, "this test needs two cores"
    authority, certificate, key = make_certificates(tmp_path / "keys")
    settings = {"tls_certificate": certificate, "tls_key": key} if uses_tls else {"idle_timeout": 2}
    body, enough = warm.stack(size=2_000), threading.Event()
    with serving(warm.data, processes=0, **settings) as (server, watcher, _):
        expected = watcher.ask("POST", "/symbolize", body).body
        assert watcher.metrics()["processes"] == 1

        miss = ("GET", f"/buildid/{'ab' * 20}/debuginfo")

        def keep_asking(request, expected):
            answered, connections = 0, set()
            with contextlib.closing(Client(server, uses_tls and authority)) as client:
                while not enough.is_set():
                    assert client.ask(*request).body == expected
                    answered += 1
                    connections.add(client.http.sock)
            assert uses_tls or len(connections) == 1
            return answered

        with ThreadPoolExecutor(8) as threads:
            stack = ("POST", "/symbolize", body)
            clients = [threads.submit(keep_asking, stack, expected) for _ in range(4)]
            # These stay on the fast path until they are moved.
            debuggers = [threads.submit(keep_asking, miss, b"not found\n") for _ in range(4)]
            try:
                product.wait_until(lambda: watcher.metrics()[answers_of(1)] >= 50)
            finally:
                enough.set()
        total = 1 + sum(each.result() for each in clients)
        metrics = watcher.metrics()
        assert metrics['requests_total{code="200",route="symbolize"}'] == total
        misses = sum(each.result() for each in debuggers)
        assert metrics['requests_total{code="404",route="debuginfo"}'] == misses
        assert metrics["addresses_total"] == total * 2_000
        assert 2 <= metrics["processes"] <= usable_cores()
        if not uses_tls:
            product.wait_until(lambda: watcher.metrics()["processes"] == 1)
            assert not any(map(is_running, extra_pids(server))) and "died" not in server.log()
            assert watcher.metrics()["addresses_total"] == total * 2_000


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000\n"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "9000000 100000\n"}, 64),
        ("3:cpu,cpuacct:/d", {"cpu/cpu.cfs_quota_us": "2000\n", "cpu/cpu.cfs_period_us": "500"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "500\n"}, 64),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    assert usable_cores(tmp_path) == 64
    tools.write_files(tmp_path, {"proc/self/cgroup": f"9:memory:/\n{membership}\n"})
    tools.write_files(tmp_path / "sys/fs/cgroup", files)
    assert usable_cores(tmp_path) == cores


def test_a_quota_limits_the_workers_unless_they_are_set(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("indexer.base.processors._quotas", lambda _: [2.5])
    assert worker_count(Settings()) == 3
    assert worker_count(Settings().changed(workers=8)) == 8
