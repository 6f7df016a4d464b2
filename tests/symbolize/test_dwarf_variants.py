"""One program in every encoding of DWARF. The source says what the answer is; llvm-symbolizer,
which is right on these, is asked about every other byte."""

import pytest

from tests.support.tools import address_of, build_id, build_program, shell, split_program, symbols
from tests.symbolize.answers import LEAF, chain, code_addresses, exact_chain, llvm_chains

BARE = "clang-19 -O2 -g -nostdlib -fuse-ld=lld -Wl,-e,main -static"
COMPILERS = [
    *(f"{cc} -O2 -gdwarf-{version}" for cc in ("gcc", "clang-19") for version in (2, 3, 4, 5)),
    *(f"{cc} -O2 -gdwarf-{v} -gdwarf64" for cc in ("gcc", "clang-19") for v in (4, 5)),
    "gcc -O2 -g -gno-as-loc-support -gdwarf64",
    "gcc -O2 -g1",
    "gcc -Os -g3 -ffunction-sections -fuse-ld=gold",
    "gcc -O2 -g -Wl,--compress-debug-sections=zlib",
    "gcc -O2 -g -Wl,--compress-debug-sections=zstd",
    "clang-19 -O2 -g -fuse-ld=lld -Wl,--compress-debug-sections=zstd",
    "clang-19 -O2 -gline-tables-only -gdwarf-aranges",
    "clang-19 -O3 -g -ffunction-sections -fbasic-block-sections=all -fuse-ld=lld",
    "clang-19 -O2 -g -mllvm -minimize-addr-in-v5=Ranges",
]
TARGETS = [
    *("i386-linux-gnu", "aarch64-linux-gnu", "aarch64_be-linux-gnu", "riscv64-linux-gnu"),
    *("armv7a-linux-gnueabihf", "thumbv7a-linux-gnueabihf", "powerpc-linux-gnu"),
    *("powerpc64le-linux-gnu", "s390x-linux-gnu", "mips-linux-gnu", "mips64el-linux-gnuabi64"),
    *("loongarch64-linux-gnu", "x86_64-linux-gnux32"),
]


def check_every_byte(bench, program):
    addresses = code_addresses(program, "leaf", "main")
    results = bench.symbolize(build_id(program), addresses)["results"]
    assert [exact_chain(result) for result in results] == llvm_chains(program, addresses)
    return [chain(result) for result in results]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_encodings(bench, tmp_path, compiler):
    program = build_program(tmp_path, compiler)
    bench.add(program)
    assert check_every_byte(bench, program)[0] == LEAF


@pytest.mark.parametrize("target", TARGETS)
def test_targets(bench, tmp_path, target):
    program = build_program(tmp_path, f"{BARE} --target={target}")
    bench.add(program)
    assert LEAF in check_every_byte(bench, program)


def test_gnu_compressed_sections_which_llvm_cannot_read(bench, tmp_path):
    program = build_program(tmp_path, "gcc -O2 -g -Wl,--compress-debug-sections=zlib-gnu")
    assert b".zdebug_info" in program.read_bytes()
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [address_of(program, "leaf")])["results"]
    assert chain(result) == LEAF


def test_aranges_that_cover_only_some_units(bench, tmp_path):
    program = build_program(tmp_path)
    shell("clang-19 -O2 -g -c a.c; gcc -O2 -g -Wl,--build-id a.o m.c -o prog", tmp_path)
    assert shell("llvm-dwarfdump-19 --debug-aranges prog", tmp_path).count("cu_offset") == 1
    bench.add(program)
    assert check_every_byte(bench, program)[0] == LEAF


@pytest.mark.parametrize("compiler", ["gcc -O2 -g -flto", "clang-19 -O2 -g -flto -fuse-ld=lld"])
def test_references_between_units(bench, tmp_path, compiler):
    program = build_program(tmp_path, compiler)
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [address_of(program, "main")])["results"]
    assert chain(result) == [*LEAF, ("main", "m.c", 2)]
    assert [frame["inlined"] for frame in result["frames"]] == [True, True, False]


def test_columns_and_whole_paths(bench, tmp_path):
    program = build_program(tmp_path, "clang-19 -O2 -g")
    bench.add(split_program(program)[1])
    address, size = symbols(program)["leaf"]
    caller = (tmp_path / "a.c").read_text().splitlines()[1]
    callee = (tmp_path / "h.h").read_text()
    assert bench.symbolize(build_id(program), [address])["results"] == [
        {
            "address": hex(address),
            "symbol": {"name": "leaf", "offset": 0, "size": size},
            "frames": [
                {
                    "function": "twice",
                    "file": f"{tmp_path}/h.h",
                    "line": 1,
                    "column": callee.index("v*x") + 1,
                    "inlined": True,
                },
                {
                    "function": "leaf",
                    "file": f"{tmp_path}/a.c",
                    "line": 2,
                    "column": caller.index("twice") + 1,
                    "inlined": False,
                },
            ],
        }
    ]


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang-19 -gdwarf-5"])
def test_a_relative_directory_is_joined_once(bench, tmp_path, compiler):
    program = build_program(tmp_path, f"{compiler} -O2 -fdebug-prefix-map={tmp_path}=./build/x/..")
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [address_of(program, "leaf")])["results"]
    assert [frame["file"] for frame in result["frames"]] == ["build/h.h", "build/a.c"]


CXX = """namespace shop {
template <class T> struct Box { T value; T twice() const { return value * value; } };
__attribute__((noinline)) int open(const Box<int>& box) { return box.twice() + 1; }
}
__attribute__((noinline)) static int hidden(int x) { return x * x * 7; }
int main(int c, char**) { return shop::open({c}) + hidden(c); }
"""


@pytest.mark.parametrize("compiler", ["g++ -O2 -g", "clang++-19 -O2 -g -fdebug-types-section"])
def test_cxx_names(bench, tmp_path, compiler):
    program = build_program(tmp_path, compiler, {"s.cc": CXX})
    bench.add(program)
    mangled = "_ZN4shop4openERKNS_3BoxIiEE"
    asked = [address_of(program, mangled), address_of(program, "_ZL6hiddeni")]
    member, static = bench.symbolize(build_id(program), asked)["results"]
    assert chain(member) == [
        ("shop::Box<int>::twice() const", "s.cc", 2),
        ("shop::open(shop::Box<int> const&)", "s.cc", 3),
    ]
    assert member["frames"][1]["linkage_name"] == member["symbol"]["name"] == mangled
    assert chain(static) == [("hidden(int)", "s.cc", 5)]
    [raw] = bench.symbolize(build_id(program), asked[:1], {"demangle": False})["results"]
    assert raw["frames"][1]["function"] == mangled
    assert "linkage_name" not in raw["frames"][1]


def test_assembly_takes_its_name_from_the_symbol(bench, tmp_path):
    source = ".text\n.globl main\nmain:\n nop\n ret\n.section .note.GNU-stack\n"
    program = build_program(tmp_path, "gcc -g", {"s.s": source})
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [address_of(program, "main") + 1])["results"]
    assert chain(result) == [("main", "s.s", 5)]
    assert result["symbol"] == {"name": "main", "offset": 1}
