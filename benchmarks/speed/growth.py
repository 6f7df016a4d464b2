"""What ten times the addresses, the files and the builds cost, and the server's memory budget."""

import shutil
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.client import debuginfo_path, request
from benchmarks.errors import require
from benchmarks.processes import Cost, PeakMemory, resident_memory
from benchmarks.product import Store
from benchmarks.report import Row, Table, duration, ratio, size, verdict
from benchmarks.speed.comparison import typical
from benchmarks.speed.indexing import time_rescan
from benchmarks.speed.inputs import SmallBuilds

_BUILDS_PER_ARCHIVE = 5_000


def _steps(title: str, unit: str, costs: dict[int, Cost], note: str = "") -> Table:
    rows: list[Row] = []
    before = None
    for count, cost in costs.items():
        rows.append(
            {
                unit: count,
                "Time": duration(cost.seconds),
                "Against the line above": ratio(cost.seconds, before.seconds) if before else "",
                "Memory": size(cost.memory),
            }
        )
        before = cost
    return Table(f"Growth: {title}", rows, note)


def _tenfold(largest: int) -> list[int]:
    return [largest // 100, largest // 10, largest]


def more_addresses(bench: Bench) -> Iterator[Table]:
    binary, chance = bench.large_binaries()[0], bench.chance("more addresses")
    costs = {}
    with bench.store_of(binary, prepared=True).serving() as server:
        server.symbolize(binary.build_id, binary.addresses(1_000, chance))
        for count in _tenfold(10_000 if bench.quick else 1_000_000):
            batches = (binary.addresses(count, chance) for _ in range(bench.runs))
            costs[count] = typical(
                server.symbolize(binary.build_id, batch, format="compact")[0] for batch in batches
            )
    yield _steps(f"a compact batch in {binary.name}, prepared", "Addresses", costs)


def more_files(bench: Bench) -> Iterator[Table]:
    first_scans, rescans = {}, {}
    for count in _tenfold(1_000 if bench.quick else 100_000):
        tree = SmallBuilds(bench).write_tree(bench.new_directory(), count)
        store = bench.new_store()
        first_scans[count] = store.index(tree)[0]
        rescans[count] = typical(time_rescan(store, tree, count) for _ in range(bench.runs))
    yield _steps("the first scan of a tree", "Files", first_scans, "One run each.")
    yield _steps("a rescan", "Files", rescans)


def _add_builds(bench: Bench, store: Store, builds: SmallBuilds, numbers: range) -> Cost:
    directory = bench.new_directory()
    for at in range(0, len(numbers), _BUILDS_PER_ARCHIVE):
        builds.write_archive(directory / f"{at}.tar.gz", numbers[at : at + _BUILDS_PER_ARCHIVE])
    cost, summary = store.index(directory)
    require(summary["files_added"] == len(numbers), "builds were left out")
    shutil.rmtree(directory)
    return Cost(cost.seconds / len(numbers), cost.memory)


def _download_builds(store: Store, builds: SmallBuilds, numbers: list[int]) -> Cost:
    seconds = []
    with store.serving() as server, PeakMemory(server.pid) as peak:
        for number in numbers:
            reply = request(server.port, debuginfo_path(builds.build_id(number)))
            require(reply.content() == builds.content(number), "a download is not its file")
            seconds.append(reply.seconds)
    return typical(Cost(each, peak.bytes) for each in seconds)


def _search_builds(store: Store, builds: SmallBuilds, numbers: list[int]) -> Cost:
    """The slowest of four kinds of search. The last two match a tenth of the builds or more."""
    kinds: list[list[str]] = [
        [builds.build_id(number)[:8] for number in numbers],
        [f"{number}.deb" for number in numbers],
        ["1"] * len(numbers),
        ["1+.debug"] * len(numbers),
    ]
    with store.serving() as server, PeakMemory(server.pid) as peak:
        replies = [[request(server.port, f"/search?q={q}") for q in kind] for kind in kinds]
    require(all(b'"build_id"' in reply.body for kind in replies for reply in kind), "none found")
    return max(typical(Cost(reply.seconds, peak.bytes) for reply in kind) for kind in replies)


def more_builds(bench: Bench) -> Iterator[Table]:
    builds, store, chance = SmallBuilds(bench), bench.new_store(), bench.chance("more builds")
    additions, downloads, searches = {}, {}, {}
    held = 0
    for count in _tenfold(2_000 if bench.quick else bench.most_builds):
        additions[count] = _add_builds(bench, store, builds, range(held, count))
        sample = chance.sample(range(count), min(count, 1_000))
        downloads[count] = _download_builds(store, builds, sample)
        searches[count] = _search_builds(store, builds, sample[:20])
        held = count
    shutil.rmtree(store.directory)
    yield _steps("indexing, per build", "Builds in the catalog", additions, "One run each.")
    yield _steps("the first download of a random build", "Builds in the catalog", downloads)
    yield _steps("the slowest kind of search", "Builds in the catalog", searches)


def memory_budget(bench: Bench) -> Iterator[Table]:
    binaries, chance = bench.large_binaries(), bench.chance("memory budget")
    store = bench.new_store()
    store.index(*(path for binary in binaries for path in binary.files), prepare=True)
    rows: list[Row] = []
    for budget in (16_000_000, 64_000_000, 256_000_000):
        with store.serving(memory_size=budget) as server:
            idle = peak = resident_memory(server.pid)
            for binary in binaries * (5 if bench.quick else 100):
                server.symbolize(binary.build_id, binary.addresses(200, chance))
                request(server.port, "/healthz")  # by when the request has let go of its tables
                peak = max(peak, resident_memory(server.pid))
        rows.append(
            {
                "memory_size": size(budget),
                "Idle": size(idle),
                "Highest": size(peak),
                "Growth": size(peak - idle),
                "Within the budget": verdict(peak - idle <= budget),
            }
        )
    yield Table(
        "The server's memory against its budget",
        rows,
        "The server process alone, mapped tables included, between requests that take turns over"
        f" {' and '.join(binary.name for binary in binaries)}.",
    )
