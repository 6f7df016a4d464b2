"""Requests that name thousands of small builds: cold, repeated, and with too little memory."""

import json
import resource
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.binaries import code_of
from benchmarks.client import request
from benchmarks.errors import require
from benchmarks.processes import resident_memory
from benchmarks.product import Server
from benchmarks.report import Row, Table, duration, share, size, verdict
from benchmarks.speed.inputs import SmallBuilds, debug_files

_BUILDS_PER_ARCHIVE = 5_000
_DESCRIPTORS = 1024
_MEMORY_SIZE = 1 << 30  # the default
_CANDIDATES = 200
_MODULES_PER_REQUEST = 200


class _Outcome(NamedTuple):
    seconds: float
    builds_decoded: int


def _ask(server: Server, build_ids: list[str], addresses: list[int]) -> _Outcome:
    modules = [{"build_id": build_id, "addresses": addresses} for build_id in build_ids]
    body = json.dumps({"modules": modules}).encode()
    reply = request(server.port, "/symbolize", body, {"Content-Type": "application/json"})
    require(reply.status == 200, f"/symbolize answered {reply.status}: {reply.body[:200]!r}")
    answers = json.loads(reply.body)["modules"]
    for answer in answers:
        frames = [frame for result in answer["results"] for frame in result["frames"]]
        require(any("line" in frame for frame in frames), f"no line in {answer}")
    return _Outcome(reply.seconds, sum(bool(each["stats"]["units_decoded"]) for each in answers))


def _ask_in_turn(server: Server, build_ids: list[str], addresses: list[int]) -> _Outcome:
    outcomes = [
        _ask(server, build_ids[at : at + _MODULES_PER_REQUEST], addresses)
        for at in range(0, len(build_ids), _MODULES_PER_REQUEST)
    ]
    return _Outcome(sum(o.seconds for o in outcomes), sum(o.builds_decoded for o in outcomes))


def _row(case: str, outcome: _Outcome, must: str = "", is_met: bool = True) -> Row:
    row: Row = {"Case": case, "Time": duration(outcome.seconds)}
    row["Builds decoded"] = outcome.builds_decoded
    return row | {"Must": must, "Verdict": verdict(is_met)} if must else row


def many_builds(bench: Bench) -> Iterator[Table]:
    count = 2_000 if bench.quick else 20_000
    builds, store, directory = SmallBuilds(bench), bench.new_store(), bench.new_directory()
    for at in range(0, count, _BUILDS_PER_ARCHIVE):
        numbers = range(count)[at : at + _BUILDS_PER_ARCHIVE]
        builds.write_archive(directory / f"{at}.tar.gz", numbers)
    require(store.index(directory)[1]["files_added"] == count, "builds were left out")
    build_ids = [builds.build_id(number) for number in range(count)]
    addresses = [section[-1] for section in code_of(debug_files(bench, "libc6-dbg")[0])]

    with store.serving(memory_size=_MEMORY_SIZE) as server:
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (_DESCRIPTORS, _DESCRIPTORS))
        idle = resident_memory(server.pid)
        cold, again = (_ask(server, build_ids, addresses) for _ in range(2))
        growth = resident_memory(server.pid) - idle
    rows = [
        _row(f"{count:,} modules, cold", cold),
        _row("The same again", again, "nothing is decoded", not again.builds_decoded),
        {
            "Case": "Those builds open",
            "Memory": size(growth),
            "Must": f"within {size(_MEMORY_SIZE)}",
            "Verdict": verdict(growth <= _MEMORY_SIZE),
        },
    ]

    with store.serving() as server:
        few = _ask(server, build_ids[:_CANDIDATES], addresses)
    rows.append(_row(f"{_CANDIDATES} modules, cold", few, "under 1 s", few.seconds < 1))

    cycle = build_ids[: count // 5]
    budget = len(cycle) * 10_000
    with store.serving(memory_size=budget) as server:
        idle = resident_memory(server.pid)
        _, second = (_ask_in_turn(server, cycle, addresses) for _ in range(2))
        growth = resident_memory(server.pid) - idle
    is_gradual = 0 < second.builds_decoded < len(cycle) / 2
    case = f"{len(cycle):,} builds in turn again, in {size(budget)}"
    row = _row(case, second, "they do not fit, yet most stay warm", is_gradual)
    rows.append(row | {"Memory": size(growth), "Of memory_size": share(growth, budget)})
    yield Table(
        "Many small builds",
        rows,
        "Copies of libc's smallest debug file, each with a build-id of its own. The first server"
        f" has a hard limit of {_DESCRIPTORS:,} descriptors. Memory is the growth of the server's"
        " resident set, which includes what the requests and the catalog's answers took.",
    )
