"""What an ELF file says about real return addresses, and about those of another build."""

import re

import pytest

from indexer.tables.probes.local import check_file, find_biases_in_file
from indexer.tables.probes.model import Finding, Probe
from tests.arch.test_calls import disassemble
from tests.probes.programs import CALLERS, COMPILERS, build_and_run
from tests.support import tools


def findings(path, *probes):
    return check_file(str(path), probes).findings


@pytest.fixture(scope="module", params=COMPILERS)
def releases(request, tmp_path_factory):
    return [build_and_run(tmp_path_factory.mktemp("p"), request.param, nops) for nops in (0, 7)]


def test_return_addresses_follow_calls_only_in_their_own_build(releases):
    ours, other = releases
    probes = [Probe(address, is_return=True) for address in ours.returns]
    assert findings(ours.path, *probes) == [Finding(in_code=True, follows_call=True)] * 5
    _, _, calls = disassemble(other.path)
    found = [bool(each.follows_call) for each in findings(other.path, *probes)]
    assert found == [address in calls for address in ours.returns] and not all(found)


def test_addresses_that_were_stepped_back(releases):
    ours, _ = releases
    is_arm = "AArch64" in tools.run("llvm-readelf-19", "-h", ours.path)
    for step, fits in ((1, True), (4, is_arm)):
        probes = [Probe(address - step, is_stepped_back=True) for address in ours.returns]
        assert [bool(each.follows_call) for each in findings(ours.path, *probes)] == [fits] * 5


def test_symbols_with_offsets_and_run_time_addresses(releases):
    ours, _ = releases
    symbols = tools.symbols(ours.path)
    for name, address, seen in zip(CALLERS, ours.returns, ours.run_time, strict=True):
        start, size = symbols[name]
        good, moved, beyond, absent = findings(
            ours.path,
            Probe(address - start, symbol=name, is_return=True, run_time_address=seen),
            Probe(address - start, symbol=name, is_return=True, run_time_address=seen + 16),
            Probe(size, symbol=name),
            Probe(0, symbol=name[1:]),
        )
        assert good == Finding(
            True, True, False, False, True, True, True, symbol_addresses=(start,)
        )
        assert (moved.fits_run_time_address, moved.symbol_addresses) == (False, ())
        assert beyond.fits_symbol is False and absent == Finding(has_symbol=False)
        stated = (Probe(start + 2, stated_name=("alias", offset)) for offset in (2, 1))
        assert [each.fits_stated_name for each in findings(ours.path, *stated)] == [True, False]


def test_the_load_bias_is_found_among_strangers(releases):
    ours, _ = releases
    addresses = [0x1234, *ours.run_time, ours.run_time[0] + (1 << 30) + 1]
    found = find_biases_in_file(str(ours.path), addresses)
    assert found.is_position_independent
    assert (found.biases[0].bias, found.biases[0].after_calls) == (ours.bias, [1, 2, 3, 4, 5])
    stepped = find_biases_in_file(str(ours.path), [a - 1 for a in ours.run_time], True)
    assert stepped.biases[0].bias == ours.bias


def test_no_call_in_libc_is_missed_and_its_bias_stands_out():
    libc = tools.run("gcc", "-print-file-name=libc.so.6").strip()
    ends = list(disassemble(libc)[2])
    found = check_file(libc, [Probe(end, is_return=True) for end in ends]).findings
    assert [hex(end) for end, each in zip(ends, found, strict=True) if not each.follows_call] == []
    bias = 0x7F12_3456_7000
    search = find_biases_in_file(libc, [bias + end for end in ends[::1500]])
    assert search.biases[0].bias == bias and len(search.biases[1].after_calls) < 3
    assert (search.soname, search.needed_libraries) == ("libc.so.6", ("ld-linux-x86-64.so.2",))


_FROM_A_SIGNAL = r"""
#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>
static void print(int n) { void *f[9]; backtrace_symbols_fd(f, backtrace(f, 9), 1); _exit(0); }
static void coroutine(void) { raise(SIGUSR1); _exit(1); }
int main(void) {
    static char stack[1 << 18];
    ucontext_t context;
    signal(SIGUSR1, print);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, coroutine, 0);
    return setcontext(&context);
}
"""


def test_a_signal_in_a_coroutine_has_one_misfit_which_the_trampoline_explains(tmp_path):
    printed = tools.run(tools.build_program(tmp_path, sources={"a.c": _FROM_A_SIGNAL}))
    frames = re.findall(r"^(\S+libc\.so\.6)\((\w*)\+(\w+)\)\[(\w+)\]", printed, re.MULTILINE)
    probes = [
        Probe(int(offset, 16), is_return=True, symbol=name or None, run_time_address=int(seen, 16))
        for _, name, offset, seen in frames
    ]
    trampoline, interrupted, *callers = findings(frames[0][0], *probes)
    assert trampoline.is_trampoline and interrupted.follows_call is False
    assert len(callers) == 2 and not any(each.is_misfit for each in (trampoline, *callers))


_NAMESAKES = {
    "a.c": """int out(int);
        __attribute__((noinline)) static int same(int x) { return out(x) + 1; }
        __attribute__((symver("call@V1"))) int old(int x) { return same(x) * 3; }
        __attribute__((symver("call@@V2"))) int new(int x) { return x; }""",
    "b.c": """int out(int);
        __attribute__((used)) static int same(volatile int x) { return out(x * x * x) + x; }
        int promoted(void) asm("hidden.llvm.123"); int promoted(void) { return 1; }""",
    "versions.h": "V1 { global: call; }; V2 { global: call; } V1;",
}


def test_any_namesake_or_version_may_fit(tmp_path):
    compiler = "gcc -O1 -shared -fPIC -Wl,--version-script=versions.h"
    library = tools.build_program(tmp_path, compiler, _NAMESAKES)
    listed = [line.split() for line in tools.run("nm", "-nS", library).splitlines()]
    sames = [(int(row[0], 16), int(row[1], 16)) for row in listed if row[-1] == "same"]
    symbols = tools.symbols(library)
    probes = [Probe(0, symbol="same", run_time_address=0x7000_0000 + start) for start, _ in sames]
    probes += [Probe(symbols["old"][1] - 1, symbol="call"), Probe(0, symbol="hidden")]
    starts = [start for start, _ in (*sames, symbols["old"], symbols["hidden.llvm.123"])]
    assert [each.symbol_addresses for each in findings(library, *probes)] == [(s,) for s in starts]
    tools.run("strip", library)
    assert findings(library, probes[0]) == [Finding()]
    assert findings(library, probes[2])[0].symbol_addresses == (symbols["old"][0],)


_MODULE = """
    .text
    .type first, @function; .type second, @function
    first: call elsewhere; nop; nop; ret; .size first, . - first
    .p2align 5
    second: ret; .size second, 1
"""


def test_a_kernel_module_is_judged_by_sizes_and_never_by_a_missing_call(tmp_path):
    tools.write_files(tmp_path, {"m.s": _MODULE})
    tools.shell("gcc -c m.s -o m.ko", tmp_path)
    returns = (Probe(offset, symbol="first", size=32, is_return=True) for offset in (5, 7))
    called, patched = findings(tmp_path / "m.ko", *returns)
    assert (called.follows_call, patched.follows_call, patched.is_misfit) == (True, None, False)
    sized = [Probe(0, symbol="first", size=size) for size in (8, 32, 16, 48, 4)]
    found = findings(tmp_path / "m.ko", *sized, Probe(0, symbol="second", size=4064))
    assert [each.fits_symbol for each in found] == [True, True, False, False, False, None]


def test_names_as_we_print_them_and_an_offset_before_the_symbol(tmp_path):
    source = "namespace shop { int pay(int x) { return x; } } int main() { return shop::pay(0); }"
    program = tools.build_program(tmp_path, "g++", {"a.cc": source})
    printed, unknown, before = findings(
        program,
        Probe(1, symbol="shop::pay(int)"),
        Probe(1, symbol="shop::owe(int)"),
        Probe((1 << 64) - 1, symbol="main"),
    )
    assert printed.symbol_addresses == (tools.address_of(program, "_ZN4shop3payEi"),)
    assert unknown == Finding() and before.in_code and not before.is_misfit


def test_a_direct_call_to_outside_the_code_is_none(tmp_path):
    source = ".globl _start; _start: call _start; .byte 0xe8; .long 0x10000000; ret"
    program = tools.build_program(tmp_path, "gcc -nostdlib -static", {"a.s": source})
    start = int(tools.run("nm", program).partition(" T _start")[0].split()[-1], 16)
    found = findings(program, *(Probe(start + n, is_return=True) for n in (5, 10, 1 << 70)))
    assert [(each.in_code, each.follows_call) for each in found] == [
        *((True, True), (True, False), (False, None))
    ]
    moved = Probe(start, run_time_address=start + 4096)
    assert findings(program, moved)[0].fits_run_time_address is False
    assert [each.bias for each in find_biases_in_file(str(program), [start + 5]).biases] == [0]


def test_a_file_that_cannot_be_read_is_not_checked(tmp_path):
    tools.write_files(tmp_path, {"text": "This is not an ELF file."})
    for name, cause in (("text", "not an ELF file"), ("absent", "such file")):
        found = check_file(str(tmp_path / name), [Probe(1)])
        assert found.findings == [Finding()] and cause in found.hint
        assert cause in find_biases_in_file(str(tmp_path / name), [1]).hint
