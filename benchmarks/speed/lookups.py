"""Rows about symbolizing: first stacks, large batches, and building the whole table."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks import gimli, llvm
from benchmarks.bench import Bench
from benchmarks.binaries import Binary
from benchmarks.chains import chains_of_compact, chains_of_full, positions
from benchmarks.errors import require
from benchmarks.processes import Cost
from benchmarks.product import Server
from benchmarks.report import Row
from benchmarks.speed.comparison import Target, compare, typical

STACK_DEPTH = 20
_LEAST_AGREEMENT = 0.995
_NO_SLOWER = Target(1.0, 0.3)


def check_answers(binary: Binary, addresses: list[int], module: dict[str, Any]) -> None:
    """Wherever llvm knows a line, we must give the same positions, and no fewer names."""
    ours = chains_of_compact(module) if "strings" in module else chains_of_full(module)
    agreeing = [
        positions(our) == positions(their)
        and all(a.function or not b.function for a, b in zip(our, their, strict=True))
        for our, their in zip(ours, llvm.chains(binary, addresses), strict=True)
        if their and their[0].line
    ]
    require(
        sum(agreeing) >= _LEAST_AGREEMENT * len(agreeing) > 0,
        f"{binary.name}: only {sum(agreeing)} of {len(agreeing)} answers are llvm's",
    )


class _Race(NamedTuple):
    ours: Cost
    llvm: Cost
    gimli: Cost


def _race_one_stack(bench: Bench, server: Server, binary: Binary, chance: random.Random) -> _Race:
    addresses = binary.addresses(STACK_DEPTH, chance)
    cost, module = server.symbolize(binary.build_id, addresses)
    check_answers(binary, addresses, module)
    by_gimli = gimli.time_addr2line(gimli.build(bench.packages.work), binary, addresses)
    return _Race(cost, llvm.time_symbolizer(binary, addresses), by_gimli)


def _compare_stacks(work: str, races: list[_Race], target: Target) -> Iterator[Row]:
    ours = [race.ours for race in races]
    yield compare(work, ours, "llvm-symbolizer", [race.llvm for race in races], target)
    yield compare(work, ours, "gimli's addr2line", [race.gimli for race in races], _NO_SLOWER)


def first_stack(bench: Bench) -> Iterator[Row]:
    chance = bench.chance("first stack")
    for binary in bench.large_binaries():
        races = []
        for _ in range(bench.runs):
            with bench.store_of(binary).serving() as server:
                races.append(_race_one_stack(bench, server, binary, chance))
        work = f"{STACK_DEPTH} addresses, first request ever: {binary.name}"
        yield from _compare_stacks(work, races, Target(0.3, 0.1))


def stack_after_restart(bench: Bench) -> Iterator[Row]:
    chance = bench.chance("stack after restart")
    binary = bench.large_binaries()[0]
    races = []
    for _ in range(bench.runs):
        store = bench.store_of(binary)
        with store.serving() as server:
            server.symbolize(binary.build_id, binary.addresses(STACK_DEPTH, chance))
        with store.serving() as server:
            races.append(_race_one_stack(bench, server, binary, chance))
    work = f"{STACK_DEPTH} other addresses after a restart: {binary.name}"
    yield from _compare_stacks(work, races, Target(0.1, 0.03))


def _batch(bench: Bench, form: str, target: Target) -> Iterator[Row]:
    chance = bench.chance(f"{form} batch")
    count = 5_000 if bench.quick else 100_000
    for binary in bench.large_binaries():
        gsym = bench.scratch / f"{binary.name}.gsym"
        if not gsym.exists():
            llvm.convert_to_gsym(binary, gsym)
        ours, by_symbolizer, by_gsym = [], [], []
        with bench.store_of(binary, prepared=True).serving() as server:
            for _ in range(bench.runs):
                addresses = binary.addresses(count, chance)
                cost, module = server.symbolize(binary.build_id, addresses, format=form)
                require(module["stats"]["units_decoded"] == 0, f"{binary.name} was not prepared")
                check_answers(binary, addresses, module)
                ours.append(cost)
                by_symbolizer.append(llvm.time_symbolizer(binary, addresses))
                by_gsym.append(llvm.time_gsym_lookups(gsym, addresses))
        peers = {"llvm-symbolizer": by_symbolizer, "llvm-gsymutil": by_gsym}
        faster, theirs = min(peers.items(), key=lambda peer: typical(peer[1]).seconds)
        work = f"{count:,} addresses, prepared, {form} form: {binary.name}"
        yield compare(work, ours, faster, theirs, target)


def compact_batch(bench: Bench) -> Iterator[Row]:
    return _batch(bench, "compact", Target(0.1, 0.05))


def full_batch(bench: Bench) -> Iterator[Row]:
    return _batch(bench, "full", Target(0.5, 0.2))


def whole_table(bench: Bench) -> Iterator[Row]:
    """Times `index --prepare` over files that are already stored, its start-up included."""
    for binary in bench.large_binaries():
        ours, theirs = [], []
        for _ in range(bench.runs):
            store = bench.store_of(binary)
            ours.append(store.index(*binary.files, prepare=True)[0])
            theirs.append(llvm.convert_to_gsym(binary, bench.scratch / f"{binary.name}.gsym"))
        addresses = binary.addresses(1_000, bench.chance("whole table"))
        with store.serving() as server:
            _, module = server.symbolize(binary.build_id, addresses)
        require(module["stats"]["units_decoded"] == 0, f"{binary.name} was not prepared")
        check_answers(binary, addresses, module)
        work = f"Building the whole table: {binary.name}"
        yield compare(work, ours, "llvm-gsymutil --convert", theirs, Target(0.6, 0.4, memory=0.5))
