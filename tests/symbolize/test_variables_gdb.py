"""At every instruction of an optimised program, in every encoding, we list what gdb lists."""

import re

import pytest

from tests.support.tools import build_id, build_program, run, shell, symbols
from tests.symbolize.answers import code_addresses
from tests.symbolize.variable_oracle import ask_gdb, declared, place

SHARED = """struct pair { long first, second; };
typedef struct pair pair_t;
extern volatile long sink;
void keep(void *);
static inline __attribute__((always_inline)) long scale(long factor, const pair_t *by) {
    static int calls;
    long product = factor * by->first;
    sink = product + calls++;
    return product ^ sink;
}
"""
WORK = """#include "shared.h"
__attribute__((noinline)) long work(int count, struct pair both, double ratio) {
    static unsigned short seen[3];
    const int limit = -7;
    char buffer[24];
    long total = 0;
    keep(buffer);
    for (int index = 0; index < count; index++) {
        long step = scale(index, &both);
        keep(seen);
        total += step * limit;
    }
    return total + ratio + both.second;
}
"""
MAIN = """#include "shared.h"
volatile long sink;
long work(int, struct pair, double);
__attribute__((noinline)) void keep(void *kept) { sink = (long)kept; }
int main(int argc, char **argv) {
    pair_t start = {argc, sink};
    return work(scale(argc, &start), start, sink) + !argv;
}
"""
SOURCES = {"shared.h": SHARED, "work.c": WORK, "main.c": MAIN}
DWZ = "cp prog twin; dwz -m common prog twin; rm twin"
SPLIT = "-gsplit-dwarf -fdebug-types-section"
BUILDS = [
    *((f"gcc -O2 -gdwarf-{version}", "") for version in (3, 5)),
    *((f"clang-19 -O2 -gdwarf-{version}", "") for version in (2, 5)),
    ("clang-19 -O0 -g", ""),
    ("gcc -O2 -g -gdwarf64 -gz", ""),
    ("gcc -O2 -g -flto", ""),
    ("clang-19 -O2 -g -flto -fuse-ld=lld", ""),
    ("gcc -O2 -g", DWZ),
    ("gcc -O2 -gdwarf-5 -fdebug-types-section", ""),
    (f"gcc -O2 -gdwarf-4 {SPLIT}", ""),
    (f"gcc -O2 -gdwarf-4 {SPLIT}", "dwp -o prog.dwp *.dwo; rm *.dwo"),
    ("clang-19 -O2 -g -m32 -fno-omit-frame-pointer -nostdlib -static -Wl,-e,main", ""),
]
# These must answer as the same code does when it is described plainly, as above.
VARIANTS = [
    ("gcc -O2 -gdwarf-5", SPLIT, ""),
    ("clang-19 -O2 -gdwarf-4", SPLIT, ""),
    ("clang-19 -O2 -gdwarf-5", SPLIT, "llvm-dwp-19 -o prog.dwp *.dwo; rm *.dwo"),
    ("gcc -O2 -gdwarf-5", "-gvariable-location-views=incompat5", ""),
]


def instructions(program):
    listing = run("llvm-objdump-19", "--disassemble-symbols=work,main", program)
    listed = (int(address, 16) for address in re.findall(r"^ +(\w+):", listing, re.M))
    inside = set(code_addresses(program, *({"work", "main"} & symbols(program).keys())))
    return [address for address in listed if address in inside]  # and not the padding


def frames_of(bench, program, addresses):
    bench.add(program.parent)
    results = bench.symbolize(build_id(program), addresses, {"variables": True})["results"]
    return [result["frames"] for result in results]


@pytest.mark.parametrize(("compiler", "afterwards"), BUILDS)
def test_agreement(bench, tmp_path, compiler, afterwards):
    program = build_program(tmp_path, compiler, SOURCES)
    shell(afterwards, tmp_path)
    addresses = instructions(program)
    ours = frames_of(bench, program, addresses)
    kinds = set()
    for frames, (scopes, places) in zip(ours, ask_gdb(program, addresses), strict=True):
        assert list(map(declared, frames)) == scopes
        for variable in frames[0]["variables"]:
            kinds.add(variable["location"]["kind"])
            if variable["name"] in ("calls", "seen") and "gcc -O2 -g -flto" in compiler:
                assert variable["location"]["kind"] == "static"  # gdb loses these
            else:
                assert place(variable) == places[variable["name"]], variable
    assert {"static", "frame"} <= kinds
    plain = bench.symbolize(build_id(program), addresses)["results"]
    for frames in ours:
        for frame in frames:
            del frame["variables"]
    assert ours == [result["frames"] for result in plain]


@pytest.mark.parametrize(("compiler", "flags", "afterwards"), VARIANTS)
def test_other_encodings_of_the_same_code(bench, tmp_path, compiler, flags, afterwards):
    plain = build_program(tmp_path / "plain", compiler, SOURCES)
    other = build_program(tmp_path / "other", f"{compiler} {flags}", SOURCES)
    shell(afterwards, other.parent)
    expected, found = (
        [[f["variables"] for f in frames] for frames in frames_of(bench, p, instructions(plain))]
        for p in (plain, other)
    )
    assert any(len(frames) == 2 for frames in expected)
    assert found == expected
