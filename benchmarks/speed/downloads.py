"""Rows about the debuginfod routes. Both servers get the headers that real clients send."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.binaries import build_id_of
from benchmarks.client import REAL_CLIENT, Reply, debuginfo_path, request
from benchmarks.errors import require
from benchmarks.packages import KERNEL
from benchmarks.processes import Cost, PeakMemory
from benchmarks.product import Server
from benchmarks.report import Row, size
from benchmarks.speed.comparison import Target, compare
from benchmarks.speed.debuginfod import Debuginfod, debuginfod
from benchmarks.speed.indexing import package_pool, pool_peer_state, pool_store
from benchmarks.speed.inputs import debug_files, linked_directory
from benchmarks.speed.load import Load


def download(
    server: Server | Debuginfod, original: Path, headers: Mapping[str, str] = REAL_CLIENT
) -> tuple[Cost, Reply]:
    path = debuginfo_path(build_id_of(original))
    with PeakMemory(server.pid) as peak:
        reply = request(server.port, path, headers=headers)
    require(reply.content() == original.read_bytes(), f"{path} is not {original.name}")
    return Cost(reply.seconds, peak.bytes), reply


def first_download(bench: Bench) -> Iterator[Row]:
    if bench.quick:
        name, original = "libc's debug file", bench.binary("libc").debug_file
    else:
        name, original = "xfs.ko", bench.packages.member(KERNEL, "**/xfs.ko")
    pool, store = package_pool(bench), pool_store(bench)
    store.index(pool)
    ours, theirs = [], []
    for _ in range(bench.runs):
        with store.serving() as server:
            ours.append(download(server, original)[0])
        with debuginfod(pool_peer_state(bench), "-U", pool) as peer:
            theirs.append(download(peer, original)[0])
    work = f"First download of {name} from its package"
    yield compare(work, ours, "debuginfod", theirs, Target(0.02, 0.005))


def _race(
    bench: Bench, work: str, files: list[Path], load: Load, target: Target, is_guarded: bool = False
) -> Row:
    """With `is_guarded` we check a read token and log each request. debuginfod always logs."""
    directory = linked_directory(bench.new_directory(), files)
    store = bench.new_store()
    store.index(directory)
    ours: list[Cost] = []
    theirs: list[Cost] = []
    settings = {"require_read_token": "true", "access_log": "text"} if is_guarded else {}
    if is_guarded:
        token = {"Authorization": f"Bearer {store.new_token('read')}"}
        load = dataclasses.replace(load, headers={**load.headers, **token})
    with (
        store.serving(**settings) as server,
        debuginfod(bench.new_directory(), "-F", directory) as peer,
    ):
        if is_guarded:
            require(request(server.port, load.requests[0]).status == 401, "no token is needed")
        answered = 0
        for contender in (server, peer):
            for original in files:
                download(contender, original, load.headers)
            if load.expects_misses:
                require(
                    request(contender.port, load.requests[0]).status == 404, "a miss is not 404"
                )
        for _ in range(bench.runs):
            for contender, costs in ((server, ours), (peer, theirs)):
                with PeakMemory(contender.pid) as peak:
                    outcome = load.run(contender.port, 1 if bench.quick else 5)
                costs.append(Cost(outcome.seconds / outcome.requests, peak.bytes))
                answered += outcome.requests if contender is server else 0
    if is_guarded:
        with store.log.open("rb") as log:
            require(sum(b" 200 " in line for line in log) >= answered, "the log lacks lines")
    work += f", {load.connections} connections: time per request"
    return compare(work, ours, "debuginfod", theirs, target)


def small_requests(bench: Bench) -> Iterator[Row]:
    # Many URLs, since debuginfod serves equal ones one after another.
    files = debug_files(bench, "libc6-dbg")[:100]
    chance = bench.chance("misses")
    held = [build_id_of(path) for path in files]
    absent = [chance.randbytes(20).hex() for _ in range(100_000)]
    for name, build_ids in (("hit", held), ("miss", absent)):
        paths = list(map(debuginfo_path, build_ids))
        load = Load(bench.new_directory(), paths, 32, REAL_CLIENT, expects_misses=name == "miss")
        yield _race(bench, f"Small requests, {name}", files, load, Target(1.0, 0.4))


def guarded_requests(bench: Bench) -> Iterator[Row]:
    files = debug_files(bench, "libc6-dbg")[:100]
    paths = [debuginfo_path(build_id_of(path)) for path in files]
    load = Load(bench.new_directory(), paths, 32, REAL_CLIENT)
    work = "Small requests, hit, with read tokens and the access log"
    yield _race(bench, work, files, load, Target(0.6, 0.3), is_guarded=True)


def repeated_download(bench: Bench) -> Iterator[Row]:
    libc = bench.binary("libc")
    load = Load(bench.new_directory(), [debuginfo_path(libc.build_id)], 4, REAL_CLIENT)
    work = f"Repeated download of {size(libc.debug_file.stat().st_size)}"
    yield _race(bench, work, [libc.debug_file], load, Target(1.0, 0.7))
