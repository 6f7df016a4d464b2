"""A program whose DWARF is large enough to be read in pages, and quick to build."""

import random

from tests.support import tools

COPIES = 12


def build_objects(directory):
    """Returns the linker's inputs: the sample program, and many copies of one unit of types."""
    chance = random.Random(0)
    fields = "".join(f"int f_{chance.getrandbits(64):x};" for _ in range(50_000))
    types = f"__attribute__((used)) static struct {{ {fields} }} *kept; static void f() {{}}"
    types += " __attribute__((used)) static void *function = f;\n"
    tools.write_files(directory, tools.SOURCES | {"types.c": types})
    units = [name for name in tools.SOURCES if name.endswith(".c")]
    tools.run("gcc", "-O2", "-g", "-c", "types.c", *units, cwd=directory)
    half = ["types.o"] * (COPIES // 2)
    return " ".join([*half, *(name[:-1] + "o" for name in units), *half])
