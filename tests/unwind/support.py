"""Makes cores, and asks gdb and symserver for their frames."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import msgspec
from elftools.elf.elffile import ELFFile

from indexer.base.source import MemorySource
from indexer.elf.dumps.core import Core
from indexer.elf.file import PF_X, PT_LOAD, ElfFile
from symserver.process.model import VDSO, MemoryMap, listed_mapping
from symserver.unwind import Unwinder
from tests.support.product import symserver
from tests.support.tools import run

BARE = "clang-19 -O1 -g -nostdlib -static -fuse-ld=lld -fasynchronous-unwind-tables"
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


def read_core(core):
    return Core(MemorySource(core.read_bytes()))


def _code_mappings(dump, program):
    for segment in dump.memory.segments:
        if segment.flags & PF_X and not any(f.start == segment.address for f in dump.files):
            start, end = segment.address, segment.address + segment.memory_size
            yield listed_mapping(start, end, 0, None, VDSO if start == dump.vdso_address else "")
    yield from (listed_mapping(f.start, f.end, f.offset, None, f.path) for f in dump.files)
    if not dump.files:  # qemu lists none
        for load in ElfFile(MemorySource(program.read_bytes())).segments:
            if load.type == PT_LOAD and load.flags & PF_X:
                end = load.address + load.file_size
                yield listed_mapping(load.address, end, load.offset, None, str(program))


def unwind(core, program, *libraries, thread=0):
    """Unwinds in this process by these files alone, and names frames by the program's symbols."""
    dump, unwinder = read_core(core), Unwinder(None)
    for path in (program, *libraries):
        unwinder.add_image(str(path.resolve()), path.read_bytes())
    if dump.vdso_address:
        vdso = dump.memory.saved_from(dump.vdso_address, 1 << 20)
        unwinder.add_image(VDSO, vdso.read(0, vdso.size))
    memory_map = MemoryMap().overlaid(_code_mappings(dump, program))
    state = dump.threads[thread]
    stack = unwinder.unwind(
        *(unwinder.address_space(memory_map, dump.memory), dump.architecture),
        *(state.registers, dump.memory, 0),
        keep_registers=True,
        vector_registers=state.vector_registers,
    )
    with program.open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        starts = {s["st_value"]: s.name for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
        bias = dump.files[0].start if elf["e_type"] == "ET_DYN" else 0
    names = [
        starts.get(max((start for start in starts if start <= at - back - bias), default=None))
        for at, back in stack.frames()
    ]
    for position in stack.signal_frames:
        names[position] = "<signal>"
    return SimpleNamespace(names=names, **msgspec.structs.asdict(stack))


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
