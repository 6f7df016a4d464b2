"""Everything that can be asked for by name."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from benchmarks.agreement.suite import agreement
from benchmarks.bench import Bench
from benchmarks.busy.fairness import fairness
from benchmarks.busy.many_builds import many_builds
from benchmarks.busy.small_cache import small_cache
from benchmarks.busy.writes import writes
from benchmarks.cluster import cluster
from benchmarks.cores import cores
from benchmarks.endurance.suite import endurance
from benchmarks.errors import BenchmarkError
from benchmarks.identify.suite import identify
from benchmarks.lazy import lazy
from benchmarks.otlp import otlp
from benchmarks.profile import profile
from benchmarks.report import Row, Table
from benchmarks.repositories import repositories
from benchmarks.speed import downloads, growth, indexing, latency, logs, lookups, sizes, startup
from benchmarks.values import values

_Part = TypeVar("_Part", Row, Table)

_SPEED_ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "first-stack": lookups.first_stack,
    "restart": lookups.stack_after_restart,
    "compact-batch": lookups.compact_batch,
    "full-batch": lookups.full_batch,
    "prepare": lookups.whole_table,
    "log": logs.long_log,
    "index": indexing.index_packages,
    "xz-limit": indexing.xz_limit,
    "rescan": indexing.rescan,
    "first-download": downloads.first_download,
    "small-requests": downloads.small_requests,
    "guarded-requests": downloads.guarded_requests,
    "repeated-download": downloads.repeated_download,
    "startup": startup.startup,
}
_SPEED_TABLES: dict[str, Callable[[Bench], Iterator[Table]]] = {
    "latency": latency.latency,
    "sizes": sizes.sizes,
    "memory-budget": growth.memory_budget,
    "small-cache": small_cache,
    "growth-addresses": growth.more_addresses,
    "growth-files": growth.more_files,
    "many-builds": many_builds,
    "growth-builds": growth.more_builds,
}
_TIMED_SUITES = {
    "lazy": lazy,
    "profile": profile,
    "otlp": otlp,
    "cores": cores,
    "fairness": fairness,
    "repositories": repositories,
}
# These are about right answers. They run last, so the machine need not stay quiet until the end.
_CHECKED_SUITES = {
    "identify": identify,
    "agreement": agreement,
    "values": values,
    "endurance": endurance,
}
# Only by name: PostgreSQL will not run as the root that a private network may make of the user.
_ONLY_BY_NAME = {"cluster": cluster, "writes": writes}
_TABLES = _TIMED_SUITES | _ONLY_BY_NAME | _SPEED_TABLES | _CHECKED_SUITES

SPEED = [*_SPEED_ROWS, *_SPEED_TABLES]
ALL = [*SPEED, *_TIMED_SUITES, *_CHECKED_SUITES]
WITH_DEBUGINFOD = {
    "index",
    "rescan",
    "first-download",
    "small-requests",
    "guarded-requests",
    "repeated-download",
    "cores",
}

_SPEED_NOTE = (
    "Times are medians, and the ratio is ours over the peer's. A request is timed until its last"
    " byte is read, without the client's parsing or decompression; an LLVM tool, from its start to"
    " its exit. Memory is the sampled peak of the process tree, with a shared page counted once"
    " (PSS). Files are in the page cache."
)


def run(bench: Bench, names: list[str], failures: list[str]) -> Iterator[Table]:
    """One that fails is added to `failures`, and does not cost the others their figures."""

    def attempt(name: str, parts: Iterator[_Part]) -> Iterator[_Part]:
        print(f"{time.strftime('%X')} {name}", file=sys.stderr)
        try:
            yield from parts
        except (BenchmarkError, OSError) as error:
            failures.append(f"{name}: {error}")
            print(failures[-1], file=sys.stderr)

    chosen = [name for name in _SPEED_ROWS if name in names]
    if rows := [row for name in chosen for row in attempt(name, _SPEED_ROWS[name](bench))]:
        yield Table("Speed", rows, _SPEED_NOTE)
    for name, tables in _TABLES.items():
        if name in names:
            yield from attempt(name, tables(bench))
