"""Rows about indexing packages and rescanning trees."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.errors import require
from benchmarks.packages import KERNEL
from benchmarks.processes import Cost, measure, output_of
from benchmarks.product import Store
from benchmarks.report import Row
from benchmarks.speed.comparison import Target, compare
from benchmarks.speed.debuginfod import debuginfod
from benchmarks.speed.inputs import FILES_PER_BUILD, SmallBuilds, linked_directory


def package_pool(bench: Bench) -> Path:
    files = [bench.packages.file(name) for name in bench.package_names]
    return linked_directory(bench.scratch / "pool", files)


def pool_store(bench: Bench) -> Store:
    """Shared between rows, so that the packages are not indexed again for each."""
    return Store(bench.scratch / "pool-store")


def pool_peer_state(bench: Bench) -> Path:
    state = bench.scratch / "pool-debuginfod"
    state.mkdir(exist_ok=True)
    return state


def index_packages(bench: Bench) -> Iterator[Row]:
    pool, store = package_pool(bench), pool_store(bench)
    ours, theirs = [], []
    for _ in range(bench.runs):
        shutil.rmtree(store.directory, ignore_errors=True)
        shutil.rmtree(pool_peer_state(bench))
        ours.append(store.index(pool)[0])
        with debuginfod(pool_peer_state(bench), "-U", pool) as peer:
            theirs.append(peer.first_scan)
            found = peer.total("found_debuginfo_total")
        # The two count a file that has symbols but no DWARF differently.
        stored = store.status()["builds_with_dwarf"]
        require(
            abs(found - stored) < 0.05 * stored,
            f"debuginfod found {found:.0f} debug files and we {stored}; is bsdtar installed?",
        )
    work = f"Indexing {len(bench.package_names)} packages"
    yield compare(work, ours, "debuginfod -U", theirs, Target(0.75, 0.55, memory=1.0))


def xz_limit(bench: Bench) -> Iterator[Row]:
    """The peer only decompresses, on as many threads as we have workers, and writes nothing."""
    name = "python3.11-dbg" if bench.quick else KERNEL
    package, directory = bench.packages.file(name), bench.new_directory()
    output_of(["ar", "x", "--output", directory, package, "data.tar.xz"])
    threads = f"-T{len(os.sched_getaffinity(0))}"
    ours, theirs = [], []
    for _ in range(bench.runs):
        store = bench.new_store()
        cost, summary = store.index(package)
        require(summary["files_added"] and not summary["failed"], f"{name} was not indexed")
        shutil.rmtree(store.directory)
        ours.append(cost)
        theirs.append(measure(["xz", "--test", threads, directory / "data.tar.xz"])[0])
    work = f"Indexing {package.name.partition('_')[0]}"
    yield compare(work, ours, f"xz {threads}, decompressing alone", theirs, Target(1.6, 1.2))


def time_rescan(store: Store, tree: Path, file_count: int) -> Cost:
    cost, summary = store.index(tree)
    require(summary["files_unchanged"] == file_count, "the rescan did not skip every file")
    return cost


def rescan(bench: Bench) -> Iterator[Row]:
    """Ours is the cron job, start-up included. The peer is running, and gets a signal."""
    count = 2_000 if bench.quick else 100_000
    tree = SmallBuilds(bench).write_tree(bench.new_directory(), count)
    store = bench.new_store()
    added = store.index(tree)[1]["files_added"]
    ours, theirs = [], []
    with debuginfod(bench.new_directory(), "-F", tree) as peer:
        for _ in range(bench.runs):
            ours.append(time_rescan(store, tree, count))
            theirs.append(peer.rescan())
        found = peer.total("found_debuginfo_total")
    require(added == found == count // FILES_PER_BUILD, f"we found {added}, debuginfod {found}")
    work = f"Rescan of {count:,} unchanged files, 1 in {FILES_PER_BUILD} ELF"
    yield compare(work, ours, "debuginfod -F", theirs, Target(1.0, 0.3))
