"""Go's stacks. The truth is the traceback that the runtime prints as it dies."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.tables.debug_file import DebugFile
from indexer.tables.unwinding.call_frames_builder import collect
from tests.profiles.support import folded
from tests.support.product import index
from tests.support.tools import build_program, run, split_program, write_files
from tests.unwind.go_programs import CGO, MAIN, C
from tests.unwind.support import GDB, backtrace, commands, functions

_BUILD_ID = "5be1c0de7a11f00d"
_ON_A_THREAD = re.compile(r"^(runtime stack|goroutine ([01] |.*\[running).*):$", re.MULTILINE)
_FRAME = re.compile(r"^(\S+)\(.*\)\n\t.* fp=\S+ sp=\S+ pc=(\S+)$", re.MULTILINE)


def build(directory, sources):
    write_files(directory, {"go.mod": "module app\ngo 1.19\n", **sources})
    run("go", "build", f"-ldflags=-B=0x{_BUILD_ID}", cwd=directory)
    return directory / "app"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    program = build(tmp_path_factory.mktemp("go"), {"main.go": MAIN})
    stripped = program.parent / "stripped/app"
    stripped.parent.mkdir()
    split_program(program)[0].rename(stripped)
    index(program.parent / "data", stripped)
    return program


@pytest.fixture(scope="module")
def cgo_app(tmp_path_factory):
    program = build(tmp_path_factory.mktemp("cgo"), {"main.go": MAIN, "cgo.go": CGO, "c.c": C})
    index(program.parent / "data", program)
    return program


def die(program, mode, dumped="0x33"):
    """Returns the core and the traceback. The file that ran is gone, so only a store has it.

    `dumped` is the kernel's filter for the kinds of memory that go into the core.
    """
    place = Path(tempfile.mkdtemp(dir=program.parent))
    os.link(program, place / "app")
    command = ["prlimit", "--core=unlimited", "./app", mode]
    if not re.match(r"core[^/]*$", Path("/proc/sys/kernel/core_pattern").read_text()):
        script = ["handle all nostop pass", "handle SIGABRT stop", "run", "gcore core"]
        command = [*GDB, *commands(*script), "--args", *command[2:]]
    command = ["sh", "-c", f'echo {dumped} > /proc/self/coredump_filter; exec "$@"', "sh", *command]
    environment = os.environ | {"GOTRACEBACK": "crash", "GOMAXPROCS": "2"}
    done = subprocess.run(
        command, cwd=place, env=environment, capture_output=True, text=True, timeout=20
    )
    (place / "app").unlink()
    [core] = place.iterdir()
    return core, done.stderr


def stacks_on_threads(traceback):
    """The addresses of each stack that a thread was on. Go lists parked goroutines too."""
    for block in traceback.split("\n\n"):
        if re.search(
            r"^(runtime stack:|goroutine [01] .*:|goroutine .*\[running.*:)$", block, re.M
        ):
            found = _FRAME.findall(block)
            if found and found[0][0] == "runtime.cgocall":
                del found[0]  # Go prints where it told the scheduler of the call, a little earlier
            # This one only stands in for the function that switched stacks.
            if addresses := [pc for name, pc in found if name != "runtime.systemstack_switch"]:
                yield addresses


def check_against_go(threads, traceback):
    ours = [[result["address"] for result in thread["results"]] for thread in threads]
    theirs = list(stacks_on_threads(traceback))
    assert theirs
    for stack in theirs:
        assert any(all(pc in rest for pc in stack) for rest in map(iter, ours)), (stack, ours)
    assert [thread.get("stopped") for thread in threads] == [None] * len(threads)
    assert not any(result.get("guessed") for thread in threads for result in thread["results"])


def calls(threads):
    """The main goroutine's functions, innermost first."""
    names = [" ".join(map(str, functions(thread))).replace(".abi0", "") for thread in threads]
    [main] = [each for each in names if "main.main" in each]
    return main


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("panic", r"runtime.gopanic main\.\S+ main.main runtime.main runtime.goexit$"),
        ("fatal", r"runtime.systemstack runtime.fatalthrow runtime.fatal sync.fatal "),
        ("overflow", r"runtime.newstack runtime.morestack (main.recurse )+main\.\S+ main.main "),
        ("quit", r"runtime.sigtramp <signal> .*syscall.Tgkill main.quit main.main "),
    ],
)
def test_a_stripped_program_gives_the_frames_that_go_prints(app, mode, expected):
    core, traceback = die(app, mode)
    threads = backtrace(app.parent / "data", core)["threads"]
    check_against_go(threads, traceback)
    assert re.search(expected, calls(threads))


def test_more_files_never_change_the_stack(app, tmp_path):
    core, traceback = die(app, "nil")
    index(tmp_path / "whole", app)
    index(tmp_path / "split", *split_program(app))
    line = MAIN.splitlines().index("\treturn *from") + 1
    stacks = []
    for data in (app.parent / "data", tmp_path / "whole", tmp_path / "split"):
        threads = backtrace(data, core)["threads"]
        check_against_go(threads, traceback)
        results = [result for thread in threads for result in thread["results"]]
        stacks.append([result["address"] for result in results])
        [read] = [r for r in results if r["frames"] and r["frames"][0]["function"] == "main.read"]
        assert read["frames"][0]["line"] == line and not read.get("return_address")
    assert stacks[0] == stacks[1] == stacks[2]


def test_goexit_does_not_rule_out_the_build_of_a_core_without_ids(app):
    """No call precedes the address in goexit, which Go writes at the base of each stack."""
    core, traceback = die(app, "panic", dumped="0x3")
    assert bytes.fromhex(_BUILD_ID) not in core.read_bytes()
    threads = backtrace(app.parent / "data", core)["threads"]
    check_against_go(threads, traceback)
    assert calls(threads).endswith("main.main runtime.main runtime.goexit")
    assert "build_guessed" not in str(threads)


def test_a_crash_in_c_leads_through_each_callback(cgo_app):
    core, traceback = die(cgo_app, "callback")
    threads = backtrace(cgo_app.parent / "data", core)["threads"]
    check_against_go(threads, traceback)
    into_c = r"descend (\S+ )?runtime.asmcgocall runtime.cgocall main._Cfunc_descend "
    into_go = r"main.callback (\S+ )+?runtime.cgocallback crosscall2 callback "
    assert re.search(rf" ({into_c}(\S+ )?{into_go}){{2}}{into_c}main\.", calls(threads))


def sampled(program, mode):
    options = ["-q", "-N", "-e", "cpu-clock:u", "-F", "997", "--call-graph", "dwarf,2048"]
    run("perf", "record", *options, "-o", "perf.data", program, mode, cwd=program.parent)
    return folded(program.parent / "data", program.parent / "perf.data")[0]


def test_the_samples_of_a_stripped_program_reach_goexit(app):
    stacks = sampled(app, "clock")
    in_clock = [stack for stack in stacks if "main.clock" in stack]
    assert in_clock
    assert all("runtime.goexit;runtime.main;main.main;main.clock" in stack for stack in in_clock)


def test_a_sample_in_a_callback_passes_over_the_c_frames_that_it_lacks(cgo_app):
    stacks = sampled(cgo_app, "busy")
    in_clock = [stack for stack in stacks if "main.clock" in stack]
    assert in_clock
    expected = r"runtime.goexit;runtime.main;main.main;.*runtime.cgocall;runtime.cgocallback"
    assert all(re.search(expected, stack) for stack in in_clock)


def test_a_damaged_debug_file_is_not_held_against_the_executable(tmp_path):
    stripped, debug = split_program(build_program(tmp_path))
    (tmp_path / "junk").write_bytes(b"\xf0" * 64)
    run("objcopy", "--add-section", f".debug_frame={tmp_path / 'junk'}", debug)
    stripped, debug = (
        DebugFile(ElfFile(MemorySource(path.read_bytes())), Limits()) for path in (stripped, debug)
    )
    assert collect(debug).is_damaged
    both = collect(stripped, debug)
    assert not both.is_damaged and both.sections[0] == collect(stripped).sections[0]
