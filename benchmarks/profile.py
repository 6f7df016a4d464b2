"""`symserver profile` beside `perf script`, on a DWARF recording of Debian's Python."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import profile_stacks
from benchmarks.bench import Bench
from benchmarks.binaries import Binary, build_id_of, build_id_path
from benchmarks.processes import Command, Cost, measure, output_of
from benchmarks.product import COMMAND
from benchmarks.report import Row, Table, duration, ratio, share, size, verdict
from benchmarks.speed.comparison import Target, compare, typical

_LEAST_AGREEMENT = 0.99
_MOST_GROWTH = 1.25
_WARM = Target(must=1.0, aim=0.5)
_FREQUENCY = 2000
# Room for whole stacks. Of one that is cut, perf does not read the last word, and so sometimes
# has a frame less than there is.
_CALL_GRAPH = "dwarf,16384"
_WORKLOAD = """
import sys, time
def tree(depth):
    return {str(n): tree(depth - 1) for n in range(4)} if depth else [1.5, "leaf", (2, 3)]
while time.process_time() < float(sys.argv[1]):
    text = repr(tree(4))
    eval(compile(text, "tree", "eval"))
    sorted(text.split(), key=lambda word: word[::-1])
    sum(n**40 % 97 for n in range(2000))
"""


def profile(bench: Bench) -> Iterator[Table]:
    directory = bench.new_directory()
    files = _install(bench, directory)
    store = bench.new_store()
    store.index(directory)
    samples = 1000 if bench.quick else 5000
    small, large = (_record(directory, count) for count in (samples, 10 * samples))
    perf = ["perf", "--buildid-dir", directory / "cache", "script", "--max-stack=1024", "-i", small]

    def ours(recording: Path, suffix: str = ".folded") -> Command:
        output = recording.with_suffix(suffix)
        return [COMMAND, "profile", "--data", store.directory, recording, "-o", output]

    runs = range(1 if bench.quick else bench.runs)

    def median(command: Command, *, is_cold: bool = False) -> Cost:
        costs = []
        for _ in runs:
            if is_cold:
                store.drop_derived_files()
            costs.append(measure(command)[0])
        return typical(costs)

    cold = median(ours(small), is_cold=True)
    warm_runs, plain_runs = [], []
    for _ in runs:  # in turn, so that a change in the machine's load falls on both
        warm_runs.append(measure(ours(small))[0])
        plain_runs.append(measure([*perf, "--no-inline"])[0])
    warm, plain = typical(warm_runs), typical(plain_runs)
    output_of(ours(large))  # so that both sizes find their units decoded
    tenfold = median(ours(large))
    output_of(ours(small, ".pb.gz"))
    theirs = profile_stacks.from_perf(output_of([*perf, "--no-inline", "-F", "tid,ip,sym,dso"]))
    found = profile_stacks.from_pprof(small.with_suffix(".pb.gz"))
    yield _agreement(found, theirs, files)
    peer = median(perf)
    rows: list[Row] = [
        {
            "Command": name,
            "Time": duration(cost.seconds),
            "Memory": size(cost.memory),
            "Over perf script": ratio(cost.seconds, peer.seconds),
            "Target": verdict(cost.seconds <= peer.seconds) if "symserver" in name else "",
        }
        for name, cost in (
            ("perf script", peer),
            ("perf script --no-inline", plain),
            ("symserver profile, nothing decoded yet", cold),
            ("symserver profile, again", warm),
        )
    ]
    note = "All but --no-inline give inline frames. The target: no more than perf script's time."
    yield Table(f"Profile: {theirs.total():,} samples, {size(small.stat().st_size)}", rows, note)
    work = "A warm profile, with inlines"
    row = compare(work, warm_runs, "perf script --no-inline", plain_runs, _WARM)
    yield Table("Profile: against perf without inline frames", [row])
    growth = ratio(tenfold.memory, warm.memory)
    rows = [_growth_row(small, warm), _growth_row(large, tenfold)]
    rows[1] |= {"Growth": growth, "Target": verdict(growth.value <= _MOST_GROWTH)}
    note = f"Memory follows the distinct stacks. The target: at most {_MOST_GROWTH} times as much."
    yield Table("Profile: ten times the samples", rows, note)


def _install(bench: Bench, directory: Path) -> dict[str, Path]:
    """Each binary beside its debug file, where perf finds that. Gives the debug files by name."""
    binaries: list[Binary] = [bench.binary("python3.11"), bench.binary("libc")]
    pairs = [(binary.executable, binary.debug_file) for binary in binaries]
    for name in ("ld-linux-x86-64.so.2", "libm.so.6"):
        library = binaries[1].executable.with_name(name)
        debug_path = f"usr/lib/debug/{build_id_path(build_id_of(library))}"
        pairs.append((library, bench.packages.member("libc6-dbg", debug_path)))
    for pair in pairs:
        for file in pair:
            shutil.copy(file, directory)
    return {executable.name: debug_file for executable, debug_file in pairs}


def _record(directory: Path, samples: int) -> Path:
    recording = directory / f"{samples}.data"
    loader = [directory / "ld-linux-x86-64.so.2", "--library-path", directory]
    program = [*loader, directory / "python3.11", "-S", "-c", _WORKLOAD, samples / _FREQUENCY]
    options = [
        "-e",
        "cpu-clock:u",
        "-F",
        _FREQUENCY,
        "--call-graph",
        _CALL_GRAPH,
        "--no-buildid-cache",
    ]
    output_of(["perf", "record", *options, "-o", recording, *program], env={"PYTHONHOME": "/usr"})
    return recording


def _agreement(
    ours: Counter[profile_stacks.Stack],
    theirs: Counter[profile_stacks.Stack],
    files: dict[str, Path],
) -> Table:
    rows: list[Row] = []
    for name, key in (
        ("Module and address", profile_stacks.by_address),
        ("Module and function", profile_stacks.by_function(files)),
    ):
        left, right = (Counter(map(key, stacks.elements())) for stacks in (ours, theirs))
        equal = share((left & right).total(), max(left.total(), right.total()))
        rows.append(
            {
                "Every frame has the same": name,
                "perf's stacks": right.total(),
                "Ours": left.total(),
                "Equal": equal,
                "Target": verdict(equal.value >= _LEAST_AGREEMENT),
            }
        )
    note = (
        "Whole stacks, against perf script --no-inline with every debug file at hand. Aliases and"
        f" clones of a function count as that function. The target: {_LEAST_AGREEMENT:.0%}."
    )
    return Table("Profile: agreement with perf script", rows, note)


def _growth_row(recording: Path, cost: Cost) -> Row:
    lines = recording.with_suffix(".folded").read_text().splitlines()
    return {
        "Samples": sum(int(line.rpartition(" ")[2]) for line in lines),
        "Recording": size(recording.stat().st_size),
        "Time": duration(cost.seconds),
        "Memory": size(cost.memory),
    }
