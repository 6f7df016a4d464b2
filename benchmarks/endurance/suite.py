"""Runs the clients, and watches the server's memory and descriptors meanwhile."""

import asyncio
import os
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import aiohttp
from elftools.elf.elffile import ELFFile

from benchmarks import llvm
from benchmarks.bench import Bench
from benchmarks.binaries import Binary, build_id_of, code_of
from benchmarks.endurance.clients import Clients, Known, OverloadedError
from benchmarks.errors import BenchmarkError, require
from benchmarks.processes import output_of, private_memory, process_tree
from benchmarks.product import COMMAND, Server
from benchmarks.report import Row, Table, size
from benchmarks.speed.inputs import SmallBuilds, debug_files

# Small enough that tables are dropped and rebuilt, and the queue fills, all through the run.
_SETTINGS = {
    "memory_size": "8MB",
    "cache_size": "40MB",
    "max_pending_requests": 64,
    "idle_timeout": "10s",
}
# Each action, how many clients repeat it, and their pause in seconds.
_MIX: list[tuple[Callable[[Clients], Awaitable[None]], int, float]] = [
    (Clients.download, 4, 0.05),
    (Clients.download_part, 2, 0.05),
    (Clients.miss, 2, 0.01),
    (Clients.symbolize, 8, 0.02),
    (Clients.burst, 1, 10),
    (Clients.trace, 1, 0.2),
    (Clients.upload_and_delete, 1, 0.2),
    (Clients.scrape, 1, 5),
    (Clients.read_slowly, 200, 0.1),
    (Clients.vanish, 4, 0.05),
    (Clients.fall_silent, 50, 0.1),
]
_PERIODS = 5
_MOST_GROWTH = 1.1

Sample = tuple[int, int, int]


def _known(bench: Bench, path: Path) -> Known:
    binary = Binary(path.name, build_id_of(path), path, path, (), code_of(path))
    addresses = binary.addresses(1000, bench.chance(path.name))
    chains = dict(zip(addresses, llvm.chains(binary, addresses), strict=True))
    content = path.read_bytes()
    with path.open("rb") as stream:
        header = ELFFile(stream).get_section_by_name(".debug_line")
    section = content[header["sh_offset"] :][: header["sh_size"]]
    with_lines = {at: chain for at, chain in chains.items() if chain and chain[0].line}
    return Known(binary.build_id, content, section, with_lines)


def _sample(pid: int) -> Sample:
    workers = sum(map(private_memory, process_tree(pid)[1:]))
    return private_memory(pid), workers, len(os.listdir(f"/proc/{pid}/fd"))


async def _run(
    bench: Bench, server: Server, token: str, builds: list[Known], seconds: int
) -> tuple[list[Sample], Counter[str], Counter[int], list[str]]:
    done: Counter[str] = Counter()
    faults: list[str] = []

    async def repeat(action: Callable[[Clients], Awaitable[None]], pause: float) -> None:
        while True:
            try:
                await action(clients)
                done[action.__name__] += 1
            except OverloadedError:
                pass
            except (BenchmarkError, aiohttp.ClientError, OSError, EOFError) as error:
                faults.append(f"{action.__name__}: {error!r}")
            await asyncio.sleep(pause)

    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            auto_decompress=False,
            headers={"Accept-Encoding": "identity"},
        ) as session,
        asyncio.TaskGroup() as group,
    ):
        fresh, chance = SmallBuilds(bench), bench.chance("endurance")
        clients = Clients(session, server.port, token, builds, fresh, chance)
        tasks = [group.create_task(repeat(a, pause)) for a, n, pause in _MIX for _ in range(n)]
        samples, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            await asyncio.sleep(1)
            samples.append(_sample(server.pid))
        for task in tasks:
            task.cancel()
    return samples, done, clients.statuses, faults


def endurance(bench: Bench) -> Iterator[Table]:
    seconds = 30 if bench.quick else 600
    files = [*debug_files(bench, "libc6-dbg")[-30:], bench.binary("python3.11").debug_file]
    builds = [_known(bench, path) for path in files]
    store = bench.new_store()
    store.index(*files)
    create = [COMMAND, "token", "--data", store.directory, "create", "load", "--scope", "admin"]
    token = output_of(create).strip()
    with store.serving(**_SETTINGS) as server:
        samples, done, statuses, faults = asyncio.run(_run(bench, server, token, builds, seconds))
    step = len(samples) // _PERIODS
    medians = [
        [statistics.median_low(column) for column in zip(*samples[at : at + step], strict=True)]
        for at in range(0, step * _PERIODS, step)
    ]
    rows: list[Row] = [
        {"Fifth of the run": n, "Server": size(own), "Workers": size(rest), "Descriptors": count}
        for n, (own, rest, count) in enumerate(medians, 1)
    ]
    actions = ", ".join(f"{name} {count:,}" for name, count in done.most_common())
    answers = ", ".join(f"{count:,} of {status}" for status, count in sorted(statuses.items()))
    note = f"Medians; memory is without mapped files. Done: {actions}. Answers: {answers}."
    yield Table(f"{seconds} seconds of mixed traffic", rows, f"{note} Faults: {len(faults)}.")
    require(not faults, "; ".join(faults[:5]))
    require("Traceback" not in store.log.read_text(), store.log.read_text()[-3000:])
    # The first fifth fills the caches.
    for name, early, late in zip(list(rows[0])[1:], medians[1], medians[-1], strict=True):
        require(bench.quick or late <= early * _MOST_GROWTH, f"{name} grew from {early} to {late}")
