"""How long a small request takes while large ones fill every worker."""

import contextlib
import http.client
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.binaries import Binary, code_of
from benchmarks.client import request
from benchmarks.errors import require
from benchmarks.processes import output_of, process_tree
from benchmarks.product import COMMAND, Server, only_module, symbolize_body
from benchmarks.report import Row, Table, duration, share, verdict
from benchmarks.speed.inputs import SmallBuilds, debug_files

_WORKERS = 2
_MOST = 0.15
_ADDRESSES = 5000
_PAUSE = 0.3  # between small requests, and before the first
_SMALL_BUILDS = 200
_CLIENTS = 4
_WAITED_FOR_LOG, _ABANDONED_LOG = 4_000_000, 16_000_000
_WATCHED_SECONDS = 2
_NOTE = (
    f"The server has {_WORKERS} workers. Small requests are sent one after another for as long as"
    f" the large ones last, and the slowest must take under {_MOST:.0%} of that time. After clients"
    f" hang up, the workers may use {_MOST:.0%} of one core over the next {_WATCHED_SECONDS} s."
)


def fairness(bench: Bench) -> Iterator[Table]:
    binary = bench.large_binaries()[0]
    builds, store, tree = SmallBuilds(bench), bench.new_store(), bench.new_directory()
    for number in range(_SMALL_BUILDS):
        (tree / f"{number}.debug").write_bytes(builds.content(number))
    store.index(tree, *binary.files)
    store.drop_derived_files()
    create = [COMMAND, "token", "--data", store.directory, "create", "ci", "--scope", "upload"]
    token = {"Authorization": f"Bearer {output_of(create).strip()}"}
    with store.serving(workers=_WORKERS, prepare_after=0) as server:
        rows = [
            _lookups(bench, server, binary, builds),
            _uploads(bench, server, builds, token),
            *_traces(bench, server, binary),
        ]
    yield Table("Fairness", rows, _NOTE)


def _lookups(bench: Bench, server: Server, binary: Binary, builds: SmallBuilds) -> Row:
    address = next((code.start for code in code_of(debug_files(bench, "libc6-dbg")[0])), 0)
    addresses = binary.addresses(_ADDRESSES, bench.chance("fairness"))

    def small(number: int) -> None:
        require(number < _SMALL_BUILDS, "the large lookup has outlasted the cold builds")
        body = symbolize_body(builds.build_id(number), [address])
        only_module(_send(server, "/symbolize", body), 1)

    large = partial(server.symbolize, binary.build_id, addresses)
    return _beside(f"A cold lookup, beside {_ADDRESSES:,} in {binary.name}", small, [large])


def _uploads(bench: Bench, server: Server, builds: SmallBuilds, token: dict[str, str]) -> Row:
    def upload(content: bytes) -> None:
        _send(server, "/upload/file", content, token, "PUT")

    names = ("python3.11-dbg", "binutils-x86-64-linux-gnu-dbg")
    large = [partial(upload, bench.packages.file(name).read_bytes()) for name in names]
    case = "A small upload, beside two packages"
    return _beside(case, lambda number: upload(builds.content(_SMALL_BUILDS + number)), large)


def _traces(bench: Bench, server: Server, binary: Binary) -> Iterator[Row]:
    [address] = binary.addresses(1, bench.chance("fairness"))
    line = f"    #0 0x{address:x}  (/a+0x{address:x}) (BuildId: {binary.build_id})\n".encode()
    trace = partial(_send, server, "/trace")
    trace(line)
    large = [partial(trace, line * (_WAITED_FOR_LOG // len(line)))] * _CLIENTS
    yield _beside(f"A one-line trace, beside {_CLIENTS} logs of 4 MB", lambda _: trace(line), large)
    with contextlib.ExitStack() as clients:
        for _ in range(_CLIENTS):
            client = http.client.HTTPConnection("127.0.0.1", server.port)
            clients.callback(client.close)
            client.request("POST", "/trace", line * (_ABANDONED_LOG // len(line)))
        time.sleep(_PAUSE)
    time.sleep(_PAUSE)
    before = _worker_seconds(server)
    time.sleep(_WATCHED_SECONDS)
    used = sum(now - before.get(pid, 0) for pid, now in _worker_seconds(server).items())
    yield {
        "Case": f"A one-line trace, after {_CLIENTS} clients left logs of 16 MB",
        "Slowest small": duration(_timed(partial(trace, line))),
        "Share": share(used, _WATCHED_SECONDS),
        "Must": verdict(used < _MOST * _WATCHED_SECONDS),
    }


def _beside(
    case: str, small: Callable[[int], object], large: Sequence[Callable[[], object]]
) -> Row:
    """`small` gets a new number each time, so that it can ask about something cold."""
    times = []
    with ThreadPoolExecutor(len(large)) as threads:
        running = [threads.submit(_timed, work) for work in large]
        time.sleep(_PAUSE)
        while not all(each.done() for each in running):
            times.append(_timed(partial(small, len(times))))
            time.sleep(_PAUSE)
    require(bool(times), f"{case}: the large requests ended too soon")
    whole = max(each.result() for each in running)
    return {
        "Case": case,
        "Small alone": duration(_timed(partial(small, len(times)))),
        "Slowest small": duration(max(times)),
        "Large": duration(whole),
        "Share": share(max(times), whole),
        "Must": verdict(max(times) < _MOST * whole),
    }


def _send(
    server: Server,
    path: str,
    body: bytes,
    headers: dict[str, str] | None = None,
    method: str = "POST",
) -> bytes:
    reply = request(server.port, path, body, headers, method)
    require(reply.status == 200, f"{path} answered {reply.status}: {reply.body[:200]!r}")
    return reply.body


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _worker_seconds(server: Server) -> dict[int, float]:
    """The processor time that each of the server's workers has used so far."""
    seconds = {}
    for pid in process_tree(server.pid)[1:]:
        with contextlib.suppress(OSError):
            user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            seconds[pid] = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return seconds
