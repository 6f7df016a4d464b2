"""Servers and commands on a cache that is elsewhere, full, read-only or too small."""

import json
import os
import re
import shutil
import subprocess

import pytest

import symserver as library
from tests.store.test_full_disk import NO_ROOM, disk  # noqa: F401 - it is a fixture
from tests.support import product
from tests.support.product import index, serving, symserver, wait_until
from tests.support.tools import build_id, build_program, run, symbols

UNITS = 4
BUILDS = [f"{number:02x}" * 20 for number in range(1, 7)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Builds that differ only in their ids, with a compressed .debug_str of over 4 MB."""
    sources = {"m.c": "int main(void) { return 0; }\n"}
    for unit in range(UNITS):
        fields = "".join(f"int {'f' * 10_000}_{unit}_{n};" for n in range(100))
        sources[f"u{unit}.c"] = f"struct {{ {fields} }} *t{unit}; int f{unit}() {{ return 1; }}\n"
    built = build_program(tmp_path_factory.mktemp("built"), sources=sources)
    run("objcopy", "--compress-debug-sections", built)
    directory = tmp_path_factory.mktemp("programs")
    for each in BUILDS:
        ids = bytes.fromhex(build_id(built)), bytes.fromhex(each)
        (directory / each).write_bytes(built.read_bytes().replace(*ids))
    return directory


def ask(server, programs, build=BUILDS[0]):
    table = symbols(programs / build)
    module = server.symbolize(build, [table[f"f{unit}"][0] for unit in range(UNITS)])
    names = [result["frames"][0]["function"] for result in module["results"]]
    assert names == [f"f{unit}" for unit in range(UNITS)]
    return module["stats"]


def status(data):
    return json.loads(symserver("status", "--json", "--data", data).stdout)


def assert_reported_once(server, data, cause, words):
    wait_until(lambda: words in server.log())
    problem = server.get("/status").json()["cache_problem"]
    assert problem["cause"] == status(data)["cache_problem"]["cause"] == cause
    assert words in problem["message"] and words in symserver("status", "--data", data).stdout
    metrics = server.get("/metrics").body.decode()
    assert re.findall(r'symserver_cache_problem{cause="(\w+)"} 1', metrics) == [cause]
    assert server.log().count(words) == 1


def assert_recovers(server):
    wait_until(lambda: "the cache works again" in server.log())
    assert server.get("/status").json()["cache_problem"] is None


@pytest.mark.parametrize(("cause", "words"), [("full", NO_ROOM), ("unwritable", "Read-only file")])
def test_a_cache_on_its_own_disk(disk, programs, tmp_path, cause, words):  # noqa: F811
    def remount(mode):
        enter = product.COMMAND[: product.COMMAND.index("--preserve-credentials") + 1]
        command = ["mount", "-o", f"remount,bind,{mode}", disk.data.parent]
        subprocess.run(enter + command, check=True)

    data = tmp_path / "data"
    index(data, programs)
    shutil.rmtree(data / "cache", ignore_errors=True)
    (data / "cache").symlink_to(disk.data.parent)
    disk.fill() if cause == "full" else remount("ro")
    [failure] = index(data, "--prepare", programs / BUILDS[0], status=1)["failed"]
    assert words in failure["error"]
    with serving(data, "--workers=2", env={"SYMSERVER_PREPARE_AFTER": 1}) as server:
        assert ask(server, programs)["bytes_read"] < 5_000_000
        assert_reported_once(server, data, cause, words)
        disk.empty() if cause == "full" else remount("rw")
        assert_recovers(server)
        ask(server, programs, BUILDS[1])
        wait_until(lambda: list(disk.seen_from_here.glob("*/*-frames-*")))
    assert not os.listdir(data / "tmp")


@pytest.mark.parametrize("cache_size", [0, 20_000])
def test_one_request_inflates_each_section_once(programs, tmp_path, cache_size):
    """It names more builds than a worker keeps open."""
    index(tmp_path, programs)
    addresses = [symbols(programs / BUILDS[0])[f"f{unit}"][0] for unit in range(UNITS)]
    body = json.dumps({"modules": [{"build_id": b, "addresses": addresses} for b in BUILDS]})
    with serving(tmp_path, "--workers=2", env={"SYMSERVER_CACHE_SIZE": cache_size}) as server:
        modules = server.request("POST", "/symbolize", body.encode()).json()["modules"]
        assert [module["stats"]["bytes_read"] // 4_000_000 for module in modules] == [1] * 6
        assert status(tmp_path)["cache_size"] <= cache_size
        if cache_size:
            assert_reported_once(server, tmp_path, "too_small", "cache_size is 19.5 KiB")
            symserver("gc", "--data", tmp_path, env={"SYMSERVER_CACHE_SIZE": "1GB"})
            assert_recovers(server)
        else:
            assert server.get("/status").json()["cache_problem"] is None


def test_a_prepare_that_would_not_fit_is_refused_and_displaces_nothing(programs, tmp_path):
    index(tmp_path, "--prepare", programs / BUILDS[0])
    tables = {path for path in tmp_path.glob("cache/*/*") if "-section-" not in path.name}
    [shard] = (path.stat().st_size for path in tables if "-frames-" in path.name)
    room = {"SYMSERVER_CACHE_SIZE": 2 * sum(path.stat().st_size for path in tables) - shard // 2}
    summary = index(tmp_path, "--prepare", programs / BUILDS[1], env=room, status=1)
    assert ["cache is too small" in failure["error"] for failure in summary["failed"]] == [True]
    assert tables <= set(tmp_path.glob("cache/*/*"))
    assert index(tmp_path, "--prepare", programs / BUILDS[0])["builds_prepared"] == 0
    with serving(tmp_path) as server:
        assert server.get(f"/buildid/{BUILDS[1]}/gsym").status == 200


def test_the_budget_belongs_to_the_store(programs, tmp_path):
    index(tmp_path, programs / BUILDS[0])
    assert status(tmp_path)["cache_budget"] == 20 << 30
    symserver("gc", "--data", tmp_path, env={"SYMSERVER_CACHE_SIZE": "100GiB"})
    (tmp_path / "cache/aa").mkdir(parents=True, exist_ok=True)
    with (large := tmp_path / "cache/aa/aa-units.v1").open("wb") as sparse:
        sparse.truncate(30 << 30)
    symserver("gc", "--data", tmp_path)
    index(tmp_path, "--prepare", programs / BUILDS[1])
    with library.open_store(tmp_path) as store:
        assert store.cfi(BUILDS[0])
    assert large.exists()
    assert "30.0 GiB of 100.0 GiB" in symserver("status", "--data", tmp_path).stdout
    symserver("gc", "--data", tmp_path, env={"SYMSERVER_CACHE_SIZE": "1GiB"})
    assert not large.exists() and status(tmp_path)["cache_budget"] == 1 << 30
