"""What elfutils, gdb and objdump call the functions at an address."""

import json
import re
from bisect import bisect_right
from pathlib import Path

from benchmarks.binaries import Binary, build_id_of, build_id_path
from benchmarks.llvm import address_lines
from benchmarks.processes import output_of

Names = dict[int, list[str]]  # innermost first

_GDB_SCRIPT = """
import json
for address in {addresses}:
    names, block = [], gdb.current_progspace().block_for_pc(address)
    while block:
        if block.function:
            names.append(block.function.linkage_name)
        block = block.superblock
    print("NAMES", json.dumps([address, names]))
"""


def link_debug_files(binary: Binary, directory: Path) -> Path:
    """Both tools find a dwz file by its build-id, in a directory laid out like the system's."""
    for path in (binary.debug_file, *binary.supplements):
        link = directory / build_id_path(build_id_of(path))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    return directory


def ask_elfutils(binary: Binary, debug_directory: Path, addresses: list[int]) -> Names:
    if not addresses:
        return {}
    command = ["eu-addr2line", "-a", "-f", "-i", f"--debuginfo-path={debug_directory}"]
    text = output_of([*command, "-e", binary.executable], address_lines(addresses))
    answers = re.split(r"(?m)^0x[0-9a-f]+\n", text)[1:]
    return {
        address: [line.partition(" inlined at ")[0] for line in answer.splitlines()[::2]]
        for address, answer in zip(addresses, answers, strict=True)
    }


def ask_objdump(binary: Binary, addresses: list[int]) -> dict[int, str]:
    """The label of the PLT stub at each address."""
    if not addresses:
        return {}
    sections = [f"--section=.plt{suffix}" for suffix in ("", ".got", ".sec")]
    text = output_of(["objdump", "--disassemble", *sections, binary.executable])
    labels = sorted((int(at, 16), name) for at, name in re.findall(r"(?m)^(\w+) <(.*)>:$", text))
    return {at: labels[bisect_right(labels, (at, "\x7f")) - 1][1] for at in addresses}


def ask_gdb(binary: Binary, debug_directory: Path, addresses: list[int]) -> Names:
    if not addresses:
        return {}
    script = debug_directory / "names.py"
    script.write_text(_GDB_SCRIPT.format(addresses=addresses))
    settings = [
        "debuginfod enabled off",
        "auto-load off",
        f"debug-file-directory {debug_directory}",
    ]
    options = [word for setting in settings for word in ("-iex", f"set {setting}")]
    text = output_of(["gdb", "-nx", "-batch", *options, "-x", script, binary.debug_file])
    return dict(json.loads(found) for found in re.findall(r"(?m)^NAMES (.*)", text))
