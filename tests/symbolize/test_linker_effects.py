"""Linkers discard and fold code, but leave its DWARF behind."""

import pytest

from tests.support.tools import SOURCES, address_of, build_id, build_program, symbols
from tests.symbolize.answers import LEAF, chain, code_addresses

# Larger than the distance from address 0 to the live code.
DEAD_BODY = "v += twice(v); " * 900
LLD_PATH = "-B/usr/lib/llvm-19/bin"  # where gcc finds ld.lld
LINKERS = ["bfd", "gold", "lld"]


def check_live_code(bench, program):
    bench.add(program)
    for name, file in (("leaf", "a.c"), ("main", "m.c")):
        results = bench.symbolize(build_id(program), code_addresses(program, name))["results"]
        chains = [chain(result) for result in results]
        assert {tuple(c) for c in chains} <= {((name, file, 2),), (LEAF[0], (name, file, 2))}
        assert name == "main" or LEAF in chains


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang-19 -gdwarf-5"])
def test_a_discarded_function_at_address_zero(bench, tmp_path, compiler, linker):
    dead = f"extern volatile int v; void dead(void) {{ {DEAD_BODY} }}\n"
    sources = SOURCES | {"a.c": SOURCES["a.c"] + dead}
    flags = f"-O1 -ffunction-sections -Wl,--gc-sections {LLD_PATH} -fuse-ld={linker}"
    program = build_program(tmp_path, f"{compiler} {flags}", sources)
    assert "dead" not in symbols(program)
    check_live_code(bench, program)
    [start] = bench.symbolize(build_id(program), [address_of(program, "_start")])["results"]
    assert chain(start) == [("_start", None, None)]


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang-19 -gdwarf-4"])
def test_a_discarded_section_of_many_functions(bench, tmp_path, compiler, linker):
    """gold leaves each at its offset in the section, and so on top of the live ones."""
    dead = "".join(
        f'__attribute__((section(".text.dead"))) int dead{n}(int x) {{ return twice(x) + {n}; }}\n'
        for n in range(700)
    )
    before = '#include "h.h"\n' + dead + "#line 2\n" + SOURCES["a.c"].split("\n")[1] + "\n"
    sources = SOURCES | {"a.c": before + "#line 9\n" + dead.replace("int dead", "int gone")}
    program = build_program(
        tmp_path, f"{compiler} -O1 -Wl,--gc-sections {LLD_PATH} -fuse-ld={linker}", sources
    )
    assert "dead0" not in symbols(program)
    check_live_code(bench, program)


@pytest.mark.parametrize("entry", ["leaf", "main"])
def test_firmware_whose_live_code_starts_at_zero_too(bench, tmp_path, entry):
    dead = f"void dead_%s(void) {{ extern volatile int v; {DEAD_BODY} }}\n"
    sources = {
        "h.h": SOURCES["h.h"],
        "d.c": '#include "h.h"\n' + dead % "alone",
        "a.c": SOURCES["a.c"] + dead % "beside",
        "m.c": SOURCES["m.c"],
    }
    (tmp_path / "script").write_text(
        f"SECTIONS {{ .text 0 : {{ *(.text*.{entry}) *(.text*) }} .n : {{ *(.note*) }} }}"
    )
    flags = "-O1 -g -nostdlib -static -ffunction-sections -Wl,--gc-sections,-e,main,-T,script"
    program = build_program(tmp_path, f"gcc {flags}", sources)
    assert address_of(program, entry) == 0
    check_live_code(bench, program)


TWINS = """static inline int first_helper(int x) { return x * x + 3; }
static inline int second_helper(int x) { return x * x + 3; }
__attribute__((noinline)) int first(int x) { return first_helper(x) ^ 5; }
__attribute__((noinline)) int second(int x) { return second_helper(x) ^ 5; }
int main(int c, char **a) { return first(c) + second(c + 1); }
"""
TWIN_LINES = {"first_helper": 1, "second_helper": 2, "first": 3, "second": 4}


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("compiler", ["gcc -fno-ipa-icf", "clang-19", "clang++-19 -x c++"])
def test_folded_functions_keep_each_name_with_its_own_lines(bench, tmp_path, compiler, linker):
    flags = f"-O2 -g -ffunction-sections {LLD_PATH} -fuse-ld={linker} -Wl,--icf=all"
    program = build_program(tmp_path, f"{compiler} {flags}", {"t.c": TWINS})
    first, second = ("_Z5firsti", "_Z6secondi") if "++" in compiler else ("first", "second")
    assert address_of(program, first) == address_of(program, second)
    bench.add(program)
    for result in bench.symbolize(build_id(program), code_addresses(program, first))["results"]:
        frames = [(name.removesuffix("(int)"), line) for name, _, line in chain(result)]
        assert frames == [(name, TWIN_LINES[name]) for name, _ in frames]
        assert len({name.split("_")[0] for name, _ in frames}) == 1


@pytest.mark.parametrize("linker", LINKERS)
def test_of_an_inline_function_in_two_units_the_copy_that_was_kept(bench, tmp_path, linker):
    shared = "__attribute__((noinline)) inline int shared(int x) { return x * 3; }\n"
    sources = {
        "kept.cc": shared + "int one(int x) { return shared(x); }\n",
        "lost.cc": "\n\n" + shared + "int main(int c, char **) { return shared(c); }\n",
    }
    program = build_program(tmp_path, f"g++ -O1 -g {LLD_PATH} -fuse-ld={linker}", sources)
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [address_of(program, "_Z6sharedi")])["results"]
    assert chain(result) == [("shared(int)", "kept.cc", 1)]
