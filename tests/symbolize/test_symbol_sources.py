"""Symbols from elsewhere than a plain .symtab: PLT stubs, MiniDebugInfo, PT_DYNAMIC, .opd."""

import lzma
import re

import pytest

from tests.support.tools import (
    address_of,
    build_id,
    build_program,
    run,
    shell,
    split_program,
    symbols,
    write_files,
)

# Taking the address of `puts` moves its stub to .plt.got, with GNU ld.
CALLER = """
void abort(void); int puts(const char *); int atoi(const char *);
void *volatile kept;
int main(int c, char **a) { if (c > 3) abort(); kept = puts; return puts(a[0]) + atoi(a[1]); }
"""
LIBRARY = """
void abort(void); int puts(const char *);
void first(void) { abort(); }
void second(void) { puts("x"); }
"""
INDIRECT = """
static int plain(void) { return 1; }
static void *choose(void) { return plain; }
static void *choose_other(void) { return choose; }
int picked(void) __attribute__((ifunc("choose")));
int other(void) __attribute__((ifunc("choose_other")));
int first(void) { return picked() + 1; }
int second(void) { return other() + 1; }
"""
HIDDEN = """
__attribute__((noinline)) static int hidden(int x) { return x * x + 3; }
int exported(int x) { return hidden(x) + 1; }
int also_exported(int x) { return hidden(x) + 2; }
"""
CROSS = "clang-19 -fuse-ld=lld --target="
IBT = "-fcf-protection -Wl,-z,ibtplt"


def functions(bench, program, addresses):
    results = bench.symbolize(build_id(program), addresses)["results"]
    return [
        result["frames"][-1].get("function") if result["frames"] else None for result in results
    ]


def call_targets(program, function):
    """Where the function's direct calls go, in order."""
    listing = run("llvm-objdump-19", f"--disassemble-symbols={function}", program)
    calls = re.findall(r"\t(?:call[lq]?|bl|jal)\s+0x(\w+)(?: <(.*)>)?", listing)
    start, size = symbols(program)[function]
    # i386 code also calls itself, or a thunk, to learn its own address.
    targets = [int(target, 16) for target, label in calls if not label.startswith("__x86")]
    return [target for target in targets if not start <= target < start + size]


LINKER_FLAGS = [
    *("", "-no-pie -fno-pie", "-Wl,-z,now", IBT, f"{IBT} -Wl,-z,now", "-fuse-ld=gold"),
    *("-fuse-ld=lld", "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt"),
]
OTHER_TARGETS = [
    *("gcc -m32", f"gcc -m32 {IBT}", "gcc -m32 -Wl,-z,now", "gcc -m32 -fuse-ld=gold", "gcc -mx32"),
    *(f"{CROSS}{cpu}-linux-gnu" for cpu in ("i386", "aarch64", "aarch64_be", "riscv64", "riscv32")),
    f"{CROSS}aarch64-linux-gnu -mbranch-protection=standard -Wl,-z,pac-plt",
]


@pytest.fixture(scope="module")
def with_stubs(bench, tmp_path_factory):
    """Programs by their flags, and libraries by their compiler."""
    built, stored = {}, []
    for flags in LINKER_FLAGS:
        command = f"clang-19 -O0 -fno-builtin {flags}"
        built[flags] = build_program(tmp_path_factory.mktemp("plt"), command, {"m.c": CALLER})
        stored.append(split_program(built[flags])[0])
    for compiler in OTHER_TARGETS:
        command = f"{compiler} -O0 -fno-builtin -fPIC -shared -nostdlib"
        built[compiler] = build_program(tmp_path_factory.mktemp("plt"), command, {"l.c": LIBRARY})
        stored.append(built[compiler])
    bench.add(*stored)
    return built


@pytest.mark.parametrize("flags", LINKER_FLAGS)
def test_stubs_are_named_as_the_source_calls_them(bench, with_stubs, flags):
    program = with_stubs[flags]
    targets = call_targets(program, "main")
    for inside in (0, 7):
        found = functions(bench, program, [target + inside for target in targets])
        assert found == ["abort@plt", "puts@plt", "atoi@plt"]


@pytest.mark.parametrize("compiler", OTHER_TARGETS)
def test_stubs_of_other_targets(bench, with_stubs, compiler):
    program = with_stubs[compiler]
    targets = call_targets(program, "first") + call_targets(program, "second")
    found = functions(bench, program, [target + inside for target in targets for inside in (0, 15)])
    assert found == ["abort@plt", "abort@plt", "puts@plt", "puts@plt"]


@pytest.mark.parametrize(
    "compiler",
    ["gcc", "gcc -m32", "gcc -fuse-ld=gold", f"{CROSS}x86_64-linux", f"{CROSS}aarch64-linux"],
)
def test_stubs_of_indirect_functions_need_their_symbols(bench, tmp_path, compiler):
    command = f"{compiler} -O0 -fno-pie -static -nostdlib -Wl,-e,first"
    program = build_program(tmp_path, command, {"l.c": INDIRECT})
    stripped, debug = tmp_path / "stripped", tmp_path / "debug"
    objcopy = "objcopy" if compiler.startswith("gcc") else "llvm-objcopy-19"
    shell(f"{objcopy} -S prog stripped; {objcopy} --only-keep-debug prog debug", tmp_path)
    targets = call_targets(program, "first") + call_targets(program, "second")
    bench.add(stripped)
    assert functions(bench, program, targets) == [None, None]
    bench.add(debug)
    assert functions(bench, program, targets) == ["picked@plt", "other@plt"]


def test_the_lazy_half_of_a_stub_has_its_name_and_the_header_none(bench, tmp_path):
    command = f"gcc -O0 -fno-builtin -fPIC -shared {IBT}"
    program = build_program(tmp_path, command, {"l.c": LIBRARY})
    bench.add(program)
    bound = re.findall(r"JUMP_SLOT +\w+ (\w+)", run("llvm-readelf-19", "-r", program))
    listing = run("llvm-objdump-19", "-d", "-j", ".plt", program)
    pushes = re.findall(r"(\w+):.*\tpushq\t(?:\$0x(\w+))?", listing)
    assert len(pushes) == 3
    expected = [f"{bound[int(number, 16)]}@plt" if number else None for _, number in pushes]
    assert functions(bench, program, [int(address, 16) for address, _ in pushes]) == expected


def test_a_name_means_the_function_and_never_its_stub(bench, tmp_path):
    source = 'extern "C" void abort(); void foo(int) { abort(); } extern "C" void bar() { foo(1); }'
    program = build_program(tmp_path, "g++ -O0 -fPIC -shared", {"l.cc": source})
    bench.add(program)
    asked = [{"symbol": name} for name in ("_Z3fooi", "_Z3fooi@plt", "abort@plt", "abort")]
    assert functions(bench, program, asked) == ["foo(int)", "foo(int)@plt", "abort@plt", None]


def with_mini_debug_info(directory, flags, compress):
    program = build_program(directory, f"gcc {flags} -fPIC -shared", {"l.c": HIDDEN})
    shell("objcopy --only-keep-debug prog full; objcopy -S -K hidden full mini", directory)
    write_files(directory, {"mini.xz": compress((directory / "mini").read_bytes())})
    shell("strip prog -o bare; objcopy --add-section .gnu_debugdata=mini.xz bare small", directory)
    return program, [address_of(program, name) + 1 for name in ("hidden", "exported")]


def test_mini_debug_info_adds_to_the_dynamic_symbols(bench, tmp_path):
    program, addresses = with_mini_debug_info(tmp_path, "-O0", lzma.compress)
    bench.add(tmp_path / "bare")
    assert functions(bench, program, addresses) == [None, "exported"]
    bench.add(tmp_path / "small")
    assert functions(bench, program, addresses) == ["hidden", "exported"]


@pytest.mark.parametrize(
    ("flags", "compress", "cause"),
    [
        ("-O1", lambda data: lzma.compress(data)[:-40], "cut short"),
        ("-O1 -g", lambda data: lzma.compress(data + bytes(256 << 20), preset=0), "256 MiB"),
    ],
)
def test_bad_mini_debug_info_is_reported(bench, tmp_path, flags, compress, cause):
    program, addresses = with_mini_debug_info(tmp_path, flags, compress)
    bench.add(tmp_path / "small")
    hidden, exported = bench.symbolize(build_id(program), addresses)["results"]
    assert "malformed" in hidden["reasons"]
    assert cause in hidden["hint"]
    assert exported["symbol"]["name"] == "exported"


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize("compiler", ["gcc", f"{CROSS}powerpc-linux-gnu"])
def test_without_section_headers(bench, tmp_path, compiler, hash_style):
    command = f"{compiler} -O0 -fPIC -shared -nostdlib -Wl,--hash-style={hash_style}"
    program = build_program(tmp_path, command, {"l.c": HIDDEN})
    shell("llvm-objcopy-19 --strip-sections prog bare", tmp_path)
    bench.add(tmp_path / "bare")
    addresses = [address_of(program, name) + 4 for name in ("exported", "also_exported", "hidden")]
    assert functions(bench, program, addresses) == ["exported", "also_exported", None]


def test_function_descriptors(bench, tmp_path):
    write_files(tmp_path, {"l.c": HIDDEN})
    shell(
        "clang-19 --target=powerpc64-linux-gnu -mabi=elfv1 -fPIC -ffunction-sections -c l.c\n"
        "powerpc64-linux-gnu-ld -shared --build-id -Map map l.o -o prog\n"
        "powerpc64-linux-gnu-objcopy --only-keep-debug prog debug\n"
        "powerpc64-linux-gnu-strip prog",
        tmp_path,
    )
    placed = re.findall(r"\.text\.(\w+)\s+0x(\w+) +0x\w+ l\.o", (tmp_path / "map").read_text())
    assert len(placed) == 3
    bench.add(tmp_path / "prog", tmp_path / "debug")
    found = functions(bench, tmp_path / "prog", [int(address, 16) + 8 for _, address in placed])
    assert found == [name for name, _ in placed]


@pytest.mark.parametrize("flags", ["-g", "-g0"])
@pytest.mark.parametrize(
    ("file", "symbol", "function"),
    [("m.c", "work.cold", "work"), ("m.cc", "_Z4worki.cold", "work(int)")],
)
def test_both_halves_are_one_function(bench, tmp_path, flags, file, symbol, function):
    source = "#include <stdlib.h>\nint work(int x) { if (x > 3) abort(); return rand() + x; }"
    program = build_program(tmp_path, f"gcc -O2 -fPIC -shared {flags}", {file: source})
    bench.add(program)
    names = [symbol.removesuffix(".cold"), symbol]
    addresses = [symbols(program)[name][0] for name in names]
    results = bench.symbolize(build_id(program), addresses)["results"]
    assert [result["symbol"]["name"] for result in results] == names
    assert functions(bench, program, addresses) == [function, function]
