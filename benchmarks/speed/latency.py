"""How long a warm stack takes under load, alone and while cold builds are decoded, and how many
more of them a server answers with all its cores than with one process."""

import functools
import random
import re
import shutil
import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.binaries import Binary, build_id_of, code_of
from benchmarks.client import request
from benchmarks.errors import require
from benchmarks.product import Server, Store, symbolize_body
from benchmarks.report import Row, Table, duration, ratio, verdict
from benchmarks.speed.inputs import debug_files
from benchmarks.speed.load import Load, Outcome
from benchmarks.speed.lookups import STACK_DEPTH

_CLIENTS = 32
_BUILDS = 50
_MOST_SLOWDOWN = 3


def warm_builds(bench: Bench) -> list[Binary]:
    files = debug_files(bench, "libc6-dbg")[-_BUILDS:]
    return [Binary(path.name, build_id_of(path), path, path, (), code_of(path)) for path in files]


def stacks(bench: Bench, builds: list[Binary], chance: random.Random) -> Load:
    bodies = (
        symbolize_body(build.build_id, build.addresses(STACK_DEPTH, chance)).decode()
        for build in chance.choices(builds, k=5_000)
    )
    requests = [f"/symbolize {body}" for body in bodies]
    headers = {"Content-Type": "application/json"}
    return Load(bench.new_directory(), requests, _CLIENTS, headers, '"status":"found"')


def _decode(server: Server, cold: list[Binary], chance: random.Random) -> None:
    for binary in cold:
        _, module = server.symbolize(binary.build_id, binary.addresses(500, chance))
        require(module["stats"]["units_decoded"], f"{binary.name} was not cold")


def _summary(condition: str, outcomes: list[Outcome]) -> Row:
    return {
        "Condition": condition,
        "Requests a second": round(_rate(outcomes)),
        "p50": duration(statistics.median(outcome.p50 for outcome in outcomes)),
        "p99": duration(_p99(outcomes)),
    }


def _p99(outcomes: list[Outcome]) -> float:
    return statistics.median(outcome.p99 for outcome in outcomes)


def _under_load(
    bench: Bench, store: Store, load: Load, **settings: object
) -> tuple[Outcome, list[int]]:
    """Also returns how many requests each process has answered."""
    with store.serving(**settings) as server:
        load.run(server.port, 1)  # which opens the builds, and has the server add its processes
        outcome = load.run(server.port, 1 if bench.quick else 5)
        metrics = request(server.port, "/metrics").body.decode()
    counts = re.findall(r"(?m)^symserver_process_answers_total\S+ (\d+)$", metrics)
    return outcome, list(map(int, counts))


def _rate(outcomes: list[Outcome]) -> float:
    return statistics.median(outcome.requests / outcome.seconds for outcome in outcomes)


def _on_every_core(bench: Bench, warm: list[Binary], chance: random.Random) -> Table:
    store, load = bench.new_store(), stacks(bench, warm, chance)
    store.index(*(build.debug_file for build in warm), prepare=True)
    single, default, counts = [], [], [0]
    for _ in range(bench.runs):
        single.append(_under_load(bench, store, load, processes=1)[0])
        outcome, counts = _under_load(bench, store, load)
        default.append(outcome)
    shutil.rmtree(store.directory)
    gain = ratio(_rate(default), _rate(single))
    shares = ", ".join(f"{count / sum(counts):.0%}" for count in counts)
    beside: Row = {"Against one process": gain, "Each process's share": shares}
    beside["Must"] = f"over 1 {verdict(gain.value > 1 and len(counts) > 1)}"
    return Table(
        f"Warm stacks on every core, from {_CLIENTS} clients",
        [_summary("processes = 1", single), _summary("By default", default) | beside],
        "wrk runs on the same cores. Its connections are open before the server adds a process.",
    )


def latency(bench: Bench) -> Iterator[Table]:
    chance = bench.chance("latency")
    warm, cold = warm_builds(bench), bench.large_binaries()
    alone, disturbed = [], []
    for _ in range(bench.runs):
        store = bench.new_store()
        store.index(*(build.debug_file for build in warm), prepare=True)
        store.index(*(path for binary in cold for path in binary.files))
        with store.serving() as server:
            for build in warm:
                _, module = server.symbolize(build.build_id, build.addresses(200, chance))
                require(not module["stats"]["units_decoded"], f"{build.name} was not prepared")
            alone.append(stacks(bench, warm, chance).run(server.port, 1 if bench.quick else 5))
            decode = functools.partial(_decode, server, cold, chance)
            disturbed.append(stacks(bench, warm, chance).run_during(server.port, decode))
        shutil.rmtree(store.directory)
    slowdown = ratio(_p99(disturbed), _p99(alone))
    must = f"{_MOST_SLOWDOWN} {verdict(slowdown.value <= _MOST_SLOWDOWN)}"
    beside = _summary(f"While decoding {' and '.join(binary.name for binary in cold)}", disturbed)
    yield Table(
        f"A warm stack of {STACK_DEPTH} frames, from {_CLIENTS} clients over {len(warm)} builds",
        [_summary("Alone", alone), beside | {"p99 against alone": slowdown, "Must": must}],
        "The builds are the largest in libc6-dbg. A client asks again once it is answered.",
    )
    yield _on_every_core(bench, warm, chance)
