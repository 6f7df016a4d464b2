"""Makes cores, and asks gdb and symserver for their frames."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.product import symserver
from tests.support.tools import run

GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
# Frames that gdb infers from call sites are not on the stack.
_LIST_FRAMES = """
import json
threads = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames = gdb.newest_frame(), threads.setdefault(thread.ptid[1], [])
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME:
            is_signal = frame.type() == gdb.SIGTRAMP_FRAME
            frames.append([frame.pc(), None if is_signal else frame.find_sal().line or None])
        frame = frame.older()
print("FRAMES", json.dumps(threads))
"""


def commands(*lines):
    return [word for line in lines for word in ("-ex", line)]


def gcore(program, *arguments):
    core = program.with_name(f"core.{'.'.join(arguments)}")
    script = commands("handle SIGILL nostop pass", "run", f"gcore {core}")
    limited = ["prlimit", "--stack=1048576", *GDB]
    run(*limited, *script, "--args", program, *arguments)
    return core


def crash(directory, *command):
    """The core that the kernel, or qemu, writes into a new directory. None if it goes elsewhere."""
    place = Path(tempfile.mkdtemp(dir=directory))
    limited = ["prlimit", "--core=unlimited", "--stack=1048576", *map(str, command)]
    assert subprocess.run(limited, cwd=place, capture_output=True, timeout=60).returncode < 0
    return max(place.iterdir(), key=lambda path: path.name.startswith("qemu"), default=None)


def native_core(program, *arguments):
    """From the kernel where the machine's settings leave it in the directory, else from gdb."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    is_local = pattern.startswith("core") and os.sep not in pattern
    return (is_local and crash(program.parent, program, *arguments)) or gcore(program, *arguments)


def gdb_frames(program, core):
    """Each frame's address and line, by thread id."""
    script = commands("set backtrace past-main on", f"python exec({_LIST_FRAMES!r})")
    threads = json.loads(run(*GDB, *script, program, core).partition("FRAMES")[2])
    return {int(thread): frames for thread, frames in threads.items()}


def backtrace(data, core, *arguments):
    return json.loads(symserver("backtrace", "--data", data, "--json", core, *arguments).stdout)


def frames(thread):
    """In the form of `gdb_frames`."""
    return [
        [int(result["address"], 16), None if "signal_frame" in result else frame.get("line")]
        for result in thread["results"]
        for frame in result["frames"] or [{}]
    ]


def functions(thread):
    return [
        "<signal>" if "signal_frame" in result else frame.get("function")
        for result in thread["results"]
        for frame in result["frames"] or [{}]
    ]
