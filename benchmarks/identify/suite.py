"""Sends logs of crashes in two releases to servers that hold both, or only the newer one."""

import json
import shutil
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.binaries import find_binary
from benchmarks.client import request
from benchmarks.errors import require
from benchmarks.identify.judge import Answer, Judge, Tally
from benchmarks.identify.rebuilt import GeneratedProgram, add_function, add_statement
from benchmarks.identify.reports import Release, Report, write_log
from benchmarks.identify.sampled import sampled_reports
from benchmarks.packages import Packages
from benchmarks.product import Server, Store
from benchmarks.report import Row, Table, duration, share, verdict

_PACKAGES = ("libc6", "libc6-dbg", "python3.11-minimal", "python3.11-dbg")
_FRAMES = 5
_LEAST_ANSWERED = 0.98
_CANDIDATES = 200
_EXAMPLES = 10


class _Subject(NamedTuple):
    title: str
    older: Release
    newer: Release
    reports: list[Report]  # from the two releases in turn, as in a log that spans upgrades
    is_sampled: bool = False

    def is_newer(self, report: Report) -> bool:
        return any(frame.release is self.newer for frame in report)


class _Case(NamedTuple):
    has_older: bool
    has_executables: bool

    def label(self, is_newer: bool) -> str:
        releases = "both" if self.has_older else "its own" if is_newer else "the other"
        return releases if self.has_executables else f"{releases}, debug files only"


def _in_turn(older: list[Report], newer: list[Report]) -> list[Report]:
    return [report for pair in zip(older, newer, strict=True) for report in pair]


def _subject(bench: Bench, title: str, older: Release, newer: Release) -> _Subject:
    require(older.binary.build_id != newer.binary.build_id, f"{title} has only one release")
    chance, count = bench.chance(f"identify {title}"), 20 if bench.quick else 100
    reports = ([r.random_report(_FRAMES, chance) for _ in range(count)] for r in (older, newer))
    return _Subject(title, older, newer, _in_turn(*reports))


def _debian_subjects(bench: Bench) -> Iterator[_Subject]:
    older = Packages(bench.packages.work, oldest=True)
    older.fetch(_PACKAGES)
    libcs, pythons = (
        [Release(find_binary(packages, name), path) for packages in (older, bench.packages)]
        for name, path in (
            ("libc", "/lib/x86_64-linux-gnu/libc.so.6"),
            ("python3.11", "/usr/bin/python3.11"),
        )
    )
    yield _subject(bench, "libc", *libcs)
    yield _subject(bench, "python3.11", *pythons)
    sampled = (
        sampled_reports(python, libc, 5 if bench.quick else 25, bench.new_directory())
        for python, libc in zip(pythons, libcs, strict=True)
    )
    title = "python3.11 and libc, real signals"
    yield _Subject(title, pythons[0], pythons[1], _in_turn(*sampled), is_sampled=True)


def _rebuilt_subjects(bench: Bench, programs: dict[str, GeneratedProgram]) -> Iterator[_Subject]:
    edits = [(processor, "statement", add_statement) for processor in programs]
    for processor, what, edit in [("x86_64", "function", add_function), *edits]:
        name, program = f"{processor}-{what}", programs[processor]
        builds = program.build(name), program.build(name, edit)
        releases = (Release(binary, f"/srv/{name}") for binary in builds)
        yield _subject(bench, f"{processor}, a {what} added", *releases)


def _store_of(bench: Bench, releases: Iterable[Release], has_executables: bool) -> Store:
    tree, store = bench.new_directory(), bench.new_store()
    for number, release in enumerate(dict.fromkeys(releases)):
        directory, binary = tree / str(number), release.binary
        directory.mkdir()
        shutil.copy(binary.debug_file, directory / f"{release.file_name}.debug")
        if has_executables:
            shutil.copy(binary.executable, directory / release.file_name)
        for supplement in binary.supplements:
            shutil.copy(supplement, directory)
    store.index(tree)
    return store


def _ask(
    server: Server, reports: list[Report], program: str | None = None
) -> tuple[float, list[list[Answer]]]:
    """Returns the time that one log of these reports took, and the answers to each report."""
    log = write_log(reports, bare=program is not None)
    body = {"text": log.text, "program": program} if program else {"text": log.text}
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    reply = request(server.port, "/trace", json.dumps(body).encode(), headers)
    require(reply.status == 200, f"/trace answered {reply.status}: {reply.body[:200]!r}")
    lines = {line["input_line"]: line for line in json.loads(reply.body)["lines"]}
    return reply.seconds, [[lines.get(n, {}) for n in numbers] for numbers in log.line_numbers]


def _wrong_cells(tally: Tally) -> Row:
    return {
        "Frames marked": share(tally.marked, tally.frames),
        "Wrong names, unmarked": tally.wrong_names_unmarked,
        "marked": tally.wrong_names_marked,
        "only of inlined calls": tally.wrong_inlined_only,
        "Wrong lines, unmarked": tally.wrong_lines_unmarked,
        "marked ": tally.wrong_lines_marked,
    }


def _examples(tallies: Iterable[Tally]) -> str:
    examples = [tally.examples[0] for tally in tallies if tally.examples]
    return "".join(f"\n- {example}." for example in examples[:_EXAMPLES])


def _releases_table(tallies: dict[tuple[str, str], Tally]) -> Table:
    rows: list[Row] = []
    for (title, stored), tally in tallies.items():
        answered = share(tally.answered, tally.reports)
        is_enough = stored.startswith("the other") or answered.value >= _LEAST_ANSWERED
        row: Row = {"Crashes in": title, "Releases stored": stored, "Reports": tally.reports}
        row |= {"Answered": answered, **_wrong_cells(tally)}
        rows.append(row | {"Must": verdict(is_enough and not tally.wrong_names)})
    note = (
        f"Reports are in glibc's form. Each has {_FRAMES} return addresses, drawn from all that"
        " llvm-objdump finds, or is a whole real backtrace through a signal handler. One is"
        " answered if each frame has the name that llvm-symbolizer finds in the build that ran."
        f" The must: no wrong name, and {_LEAST_ANSWERED:.0%} answered if that build is stored."
        " Wrong names and lines count frames.\n"
    )
    return Table("The right release", rows, note + _examples(tallies.values()))


def _bare_table(tallies: dict[tuple[str, str, str], Tally]) -> Table:
    rows: list[Row] = [
        {
            "Crashes in": title,
            "Releases stored": stored,
            "Frames": length,
            "Reports": tally.reports,
            "Answered": share(tally.answered, tally.reports),
            "Frames named": share(tally.named, tally.frames),
            **_wrong_cells(tally),
            "Must": verdict(not tally.wrong_names),
        }
        for (title, stored, length), tally in tallies.items()
    ]
    note = (
        "The same reports as bare addresses, each at a load bias of its own, with `program`."
        " A wrong bias shows as a wrong outermost function. The must: no wrong name.\n"
    )
    return Table("Bare addresses", rows, note + _examples(tallies.values()))


def _accuracy(bench: Bench, subjects: list[_Subject], judge: Judge) -> Iterator[Table]:
    named = defaultdict[tuple[str, str], Tally](Tally)
    bare = defaultdict[tuple[str, str, str], Tally](Tally)
    for case in (_Case(True, True), _Case(False, True), _Case(True, False), _Case(False, False)):
        releases = [s.older for s in subjects if case.has_older] + [s.newer for s in subjects]
        with _store_of(bench, releases, case.has_executables).serving() as server:
            for subject in subjects:
                reports = subject.reports
                labels = [case.label(subject.is_newer(report)) for report in reports]
                for label, *row in zip(labels, reports, _ask(server, reports)[1], strict=True):
                    judge.add(named[subject.title, label], *row)
                if not case.has_executables:
                    continue
                reports = [each for each in reports if case.has_older or not subject.is_newer(each)]
                for length in [None] if subject.is_sampled else [3, _FRAMES]:
                    cut = [report[:length] for report in reports]
                    tally = bare[subject.title, case.label(is_newer=False), str(length or "all")]
                    _, answers = _ask(server, cut, subject.newer.file_name)
                    for pair in zip(cut, answers, strict=True):
                        judge.add(tally, *pair)
    yield _releases_table(named)
    yield _bare_table(bare)


def _many_candidates(
    bench: Bench, program: GeneratedProgram, subject: _Subject, judge: Judge
) -> Table:
    release, report = subject.older, subject.reports[0]
    count, tree = 20 if bench.quick else _CANDIDATES, bench.new_directory()
    for seed in range(1, count):
        (tree / str(seed)).mkdir()
        program.write_shuffled(tree / str(seed) / release.file_name, seed)
    alone, crowded = (_store_of(bench, [release], has_executables=True) for _ in range(2))
    crowded.index(tree)
    rows: list[Row] = []
    for form, name in (("glibc's", None), ("bare addresses", release.file_name)):
        medians, tally = [], Tally()
        for store in (alone, crowded):
            times = []
            for _ in range(bench.runs):
                store.drop_derived_files()
                with store.serving() as server:
                    seconds, (answers,) = _ask(server, [report], name)
                times.append(seconds)
                judge.add(tally, report, answers)
            medians.append(statistics.median(times))
        is_answered = tally.answered == tally.reports
        rows.append(
            {
                "Form": form,
                "One candidate": duration(medians[0]),
                f"{count} candidates": duration(medians[1]),
                "Answered": "yes" if is_answered else "no",
                "Must": verdict(is_answered and medians[1] - medians[0] < 1),
            }
        )
    note = (
        "One report, as the first request to a new server on a store without derived files. Each"
        " candidate has its functions in another order. The must: under a second more."
    )
    return Table("Many candidates", rows, note)


def identify(bench: Bench) -> Iterator[Table]:
    programs = {
        processor: GeneratedProgram(bench.new_directory(), processor, bench.chance("program"))
        for processor in ("x86_64", "i386", "aarch64")
    }
    rebuilt = list(_rebuilt_subjects(bench, programs))
    subjects = [*_debian_subjects(bench), *rebuilt]
    judge = Judge(report for subject in subjects for report in subject.reports)
    yield from _accuracy(bench, subjects, judge)
    yield _many_candidates(bench, programs["x86_64"], rebuilt[0], judge)
