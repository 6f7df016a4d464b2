"""Rows about `symserver trace` on a long log, against llvm-symbolizer on that log's addresses."""

import random
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import llvm, product
from benchmarks.bench import Bench
from benchmarks.chains import Chain, normal_path
from benchmarks.errors import require
from benchmarks.identify.reports import Release, Report, TrueFrame
from benchmarks.processes import Cost, measure
from benchmarks.report import Row
from benchmarks.speed.comparison import Target, compare

_PROGRAM, _LIBRARY = "/usr/bin/python3.11", "/lib/x86_64-linux-gnu/libc.so.6"
_LEAST_AGREEMENT = 0.995
_PLACE = re.compile(r" (\S+?):(\d+)(?::\d+)?(?: \(inlined\))?(?: \[\w+\])*$")
_LABEL = re.compile(r"^ *#\d+ \w+ |^.*\]")  # what each of the lines for one frame begins with

_Chains = dict[tuple[Release, int], Chain]


class _Spelled(NamedTuple):
    """A report as a program prints it."""

    heading: list[str]
    frames: list[str]
    ending: list[str]


def _as_sanitizer(report: Report, pid: int) -> _Spelled:
    frames = [
        f"    #{number} {frame.run_time_address - 1:#x}  ({frame.release.path}"
        f"+{frame.instruction:#x}) (BuildId: {frame.release.binary.build_id})"
        for number, frame in enumerate(report)
    ]
    heading = [
        f"=={pid}==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000010 (T0)",
        f"=={pid}==The signal is caused by a READ memory access.",
    ]
    ending = ["", "AddressSanitizer can not provide additional info.", f"=={pid}==ABORTING"]
    return _Spelled(heading, frames, ending)


def _as_glibc(report: Report, pid: int) -> _Spelled:
    heading = [f"worker {pid} has failed an assertion", "Backtrace:"]
    return _Spelled(heading, [frame.glibc_line for frame in report], [])


_FORMS: dict[str, Callable[[Report, int], _Spelled]] = {
    "a sanitizer's form, with build-ids": _as_sanitizer,
    "glibc's form, without build-ids": _as_glibc,
}


def random_reports(
    program: Release, library: Release, frame_count: int, chance: random.Random
) -> list[Report]:
    """Every call site is equally likely, so no two stacks are alike. Each process has its own
    load addresses, and its stack starts and ends in the C library."""
    reports = []
    while frame_count > 0:
        in_library = library.random_report(chance.randint(4, 8), chance)
        in_program = program.random_report(chance.randint(8, 30), chance)
        reports.append([*in_library[:-2], *in_program, *in_library[-2:]][:frame_count])
        frame_count -= len(reports[-1])
    return reports


def write_log(
    path: Path, reports: list[Report], form: str, chance: random.Random
) -> dict[int, TrueFrame]:
    """Puts a service's ordinary lines between the reports. Gives the frames by their lines."""
    lines: list[str] = []
    frames: dict[int, TrueFrame] = {}
    for report in reports:
        lines += (_ordinary_line(len(lines), chance) for _ in range(chance.randint(5, 20)))
        spelled = _FORMS[form](report, chance.randrange(1000, 4_000_000))
        lines += spelled.heading
        frames.update(enumerate(report, len(lines)))
        lines += spelled.frames + spelled.ending
    path.write_text("\n".join(lines) + "\n")
    return frames


def _ordinary_line(second: int, chance: random.Random) -> str:
    time = f"2026-03-02T{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}"
    number, took = chance.randrange(1 << 20), chance.randrange(900)
    messages = (
        f"INFO GET /orders/{number} 200 in {took} ms",
        f"INFO job finished queue=mail id={number} took={took}ms",
        f'WARN slow query "SELECT * FROM orders WHERE id = {number}" took {took} ms',
        f"DEBUG pool has {took} idle connections",
    )
    return f"{time}.{chance.randrange(1000):03}Z {chance.choice(messages)}"


def _check(log: str, written: str, frames: dict[int, TrueFrame], chains: _Chains) -> None:
    """Other lines must be as they were, and a frame's must have the places that llvm knows."""
    output = deque(written.splitlines())
    agreeing = []
    for number, line in enumerate(log.splitlines()):
        if (frame := frames.get(number)) is None:
            require(output and output.popleft() == line, f"line {number + 1} has changed")
            continue
        label, places = _LABEL.findall(line)[0], []
        while output and output[0].startswith(label):
            place = _PLACE.search(output.popleft())
            places.append(place and (normal_path(place[1]), int(place[2])))
        require(places, f"line {number + 1} is lost")
        if (chain := chains[frame.release, frame.instruction]) and chain[0].line:
            agreeing.append(places == [(each.file, each.line) for each in chain])
    require(
        sum(agreeing) >= _LEAST_AGREEMENT * len(agreeing) > 0,
        f"only {sum(agreeing)} of {len(agreeing)} frames have llvm's lines",
    )


def _llvm_chains(frames: list[TrueFrame]) -> _Chains:
    chains: _Chains = {}
    for release in {frame.release for frame in frames}:
        addresses = sorted({frame.instruction for frame in frames if frame.release is release})
        found = zip(addresses, llvm.chains(release.binary, addresses), strict=True)
        chains.update(((release, address), chain) for address, chain in found)
    return chains


def _time_llvm(frames: list[TrueFrame]) -> Cost:
    """One process is given the bare addresses in the log's order, each with its debug file."""
    asked = "".join(f"{f.release.binary.debug_file} {f.instruction:#x}\n" for f in frames)
    cost, text = measure([llvm.SYMBOLIZER, "--no-debuginfod", "--inlines"], asked)
    require(text.count("\n\n") == len(frames), f"{llvm.SYMBOLIZER} left addresses out")
    return cost


def long_log(bench: Bench) -> Iterator[Row]:
    """Times the whole command, on a store in which both builds have been prepared."""
    program = Release(bench.binary("python3.11"), _PROGRAM)
    library = Release(bench.binary("libc"), _LIBRARY)
    chance = bench.chance("long log")
    reports = random_reports(program, library, 10_000 if bench.quick else 200_000, chance)
    every_frame = [frame for report in reports for frame in report]
    chains = _llvm_chains(every_frame)
    store = bench.new_store()
    store.index(*program.binary.files, *library.binary.files, prepare=True)
    log = bench.new_directory() / "service.log"
    command = [product.COMMAND, "trace", "--data", store.directory, log]
    for form in _FORMS:
        frames = write_log(log, reports, form, chance)
        ours, theirs = [], []
        for _ in range(bench.runs):
            cost, written = measure(command)
            ours.append(cost)
            theirs.append(_time_llvm(every_frame))
        _check(log.read_text(), written, frames, chains)
        work = f"A log of {len(frames):,} frames, {len(chains):,} distinct, prepared: {form}"
        yield compare(work, ours, "llvm-symbolizer", theirs, Target(1.0, 0.5))
