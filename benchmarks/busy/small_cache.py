"""Lookups in more builds than the cache can hold, beside cold lookups with room to spare."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import Bench
from benchmarks.binaries import Binary
from benchmarks.errors import require
from benchmarks.product import Store
from benchmarks.report import Row, Table, duration, ratio, size, verdict

_BUILDS, _ROUNDS, _STACK = 5, 2, 20
_NOISE = 1.1


class _TimedLookup(NamedTuple):
    stack: int
    seconds: float
    bytes_read: int
    results: list[Any]


def small_cache(bench: Bench) -> Iterator[Table]:
    binary = bench.binary("libc" if bench.quick else "libceph-common")
    directory, store = bench.new_directory(), bench.new_store()
    build_ids = [_copy_with_new_id(binary, directory, number) for number in range(_BUILDS)]
    store.index(directory, *binary.supplements)
    chance = bench.chance("small-cache")
    stacks = [binary.addresses(_STACK, chance) for _ in build_ids]

    def ask(cache_size: str, rounds: int) -> tuple[list[_TimedLookup], int]:
        """In each round, each build gets a stack that it has not seen."""
        store.drop_derived_files()
        lookups, most_overflow = [], 0
        with store.serving(cache_size=cache_size) as server:
            for turn in range(rounds * _BUILDS):
                stack = (turn + turn // _BUILDS) % _BUILDS
                cost, module = server.symbolize(build_ids[turn % _BUILDS], stacks[stack])
                read = module["stats"]["bytes_read"]
                lookups.append(_TimedLookup(stack, cost.seconds, read, module["results"]))
                most_overflow = max(most_overflow, _overflow(store))
        return lookups, most_overflow

    cold, _ = ask("20GiB", 1)
    cold_mean = statistics.mean(each.seconds for each in cold)
    rows = [_describe("20GiB, cold", cold)]
    for cache_size in ("1MB" if bench.quick else "15MB", "0"):
        lookups, overflow = ask(cache_size, _ROUNDS)
        is_same = all(each.results == cold[each.stack].results for each in lookups)
        require(is_same, f"a cache of {cache_size} changed the answers")
        # The slower round counts, so that one with hits does not hide one without.
        rounds = (lookups[at : at + _BUILDS] for at in range(0, len(lookups), _BUILDS))
        slowest = max(statistics.mean(each.seconds for each in some) for some in rounds)
        is_once = all(each.bytes_read <= _NOISE * cold[each.stack].bytes_read for each in lookups)
        verdicts: Row = {
            "Most in tmp/": size(overflow),
            "Slower round, over cold": ratio(slowest, cold_mean),
            "No worse than cold": "" if bench.quick else verdict(slowest <= _NOISE * cold_mean),
            "Inflated once": "" if bench.quick else verdict(is_once),
        }
        rows.append(_describe(cache_size, lookups) | verdicts)
    yield Table(
        f"A small cache: {_BUILDS} builds of {binary.name} in turn",
        rows,
        f"Each request has {_STACK} addresses. The targets, to within a tenth: no round of requests"
        " takes longer than the cold one, and no request decompresses more than it does cold.",
    )


def _describe(label: str, lookups: list[_TimedLookup]) -> Row:
    return {
        "cache_size": label,
        "Mean": duration(statistics.mean(each.seconds for each in lookups)),
        "Slowest": duration(max(each.seconds for each in lookups)),
        "Most decompressed": size(max(each.bytes_read for each in lookups)),
    }


def _overflow(store: Store) -> int:
    return sum(path.stat().st_size for path in store.directory.glob("tmp/*"))


def _copy_with_new_id(binary: Binary, directory: Path, number: int) -> str:
    build_id = f"{number:02x}{binary.build_id[2:]}"
    content = binary.debug_file.read_bytes()
    patched = content.replace(bytes.fromhex(binary.build_id), bytes.fromhex(build_id), 1)
    (directory / f"{build_id}.debug").write_bytes(patched)
    return build_id
