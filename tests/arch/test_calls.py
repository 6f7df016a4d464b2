"""Which addresses follow a call instruction, against LLVM's disassembly of real code."""

import re

import pytest
from elftools.elf.elffile import ELFFile

from indexer.arch import UNWINDABLE
from tests.support.tools import run, write_files

_SOURCE = """
struct table { long padding[40]; int (*far)(int); };
extern int (*handlers[])(int), (*handler)(int), outside(int);
__thread int counter;
__attribute__((noinline)) static int early(int x) { return outside(x) + counter++; }
int dispatch(int (**near)(int), struct table *table, int (*given)(int), int x) {
    while (x < 1000) x += near[1](x) * table->far(x) + handlers[x](x) - handler(given(early(x)));
    return x;
}
"""
_INSTRUCTION = re.compile(r"^ *([0-9a-f]+): ([0-9a-f ]+?) *\t(.*)$", re.MULTILINE)
_CALL = re.compile(r"\b(?:call[lq]|bl|blr|blra[ab]z?)\t(?:0x([0-9a-f]+))?")


def _x86_calls(bases, extra):
    """A call through every register, and every shape of memory operand."""
    places = [f"(%{base}{index})" for base in bases for index in ("", f",%{bases[0]},4")]
    operands = [f"{offset}{place}" for place in places for offset in ("", "-8", "0x12345")]
    operands += [f"%{base}" for base in bases] + [
        f"8(,%{bases[1]},4)",
        "0x1234",
        "%gs:0x10",
        *extra,
    ]
    return [f"call *{operand}" for operand in operands] + [f"notrack call *%{bases[0]}"]


_LEGACY = ("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")
_RARER_CALLS = {
    "x86_64": _x86_calls([f"r{name}" for name in (*_LEGACY, *range(8, 16))], ["8(%rip)", "(%eax)"]),
    "i386": _x86_calls([f"e{name}" for name in _LEGACY], []),
    "aarch64": [
        *(f"{call} x{n}" for call in ("blr", "blraaz", "blrabz") for n in (0, 17, 30)),
        *(
            f"{call} x{n}, {key}"
            for call in ("blraa", "blrab")
            for n in (0, 30)
            for key in ("x1", "sp")
        ),
        # These jump without linking, so no return address follows them.
        *("br x1", "braa x1, x2", "brabz x1", "ret", "retaa", "b start"),
    ],
}


def disassemble(path):
    """The address and bytes of .text, and the target of each call by the address after it."""
    with open(path, "rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        start, code = text["sh_addr"], text.data()
    calls = {}
    # Left to look for debug files, llvm-objdump would disassemble libc's, which has no code.
    listing = run(
        "llvm-objdump-19", "-d", "--section=.text", "--debug-file-directory=/dev/null", path
    )
    for address, digits, instruction in _INSTRUCTION.findall(listing):
        if call := _CALL.search(instruction):
            end = int(address, 16) + len(bytes.fromhex(digits))
            calls[end] = int(call[1], 16) if call[1] else None
    return start, code, calls


def targets_at(name, start, code, address):
    architecture, end = UNWINDABLE[name], address - start
    before = code[max(0, end - architecture.longest_call) : end]
    return [call.target for call in architecture.calls_ending_at(before, address)]


def assert_every_call_is_found(name, start, code, calls):
    assert None in calls.values() and any(calls.values())
    assert [hex(a) for a in calls if calls[a] not in targets_at(name, start, code, a)] == []


def test_libc_has_no_missed_call_and_few_chance_matches():
    start, code, calls = disassemble(run("gcc", "-print-file-name=libc.so.6").strip())
    assert len(calls) > 10_000
    assert_every_call_is_found("x86_64", start, code, calls)
    others = [address for address in range(start, start + len(code), 13) if address not in calls]
    assert sum(bool(targets_at("x86_64", start, code, a)) for a in others) < len(others) / 100


@pytest.mark.parametrize("name", UNWINDABLE)
def test_every_form_of_call(tmp_path, name):
    assembly = "\n".join(["start:", *_RARER_CALLS[name], ""])
    write_files(tmp_path, {"calls.c": _SOURCE, "rarer.s": assembly})
    run(
        *("clang-19", f"--target={name}-linux-gnu", "-O2", "-shared", "-fPIC", "-nostdlib"),
        *(["-march=armv8.3-a"] if name == "aarch64" else []),
        *("-fuse-ld=lld", "rarer.s", "calls.c", "-o", "calls.so"),
        cwd=tmp_path,
    )
    start, code, calls = disassemble(tmp_path / "calls.so")
    assert len(calls) > sum(bool(re.search("call|blr", line)) for line in _RARER_CALLS[name])
    assert_every_call_is_found(name, start, code, calls)
    if name == "aarch64":  # its instructions have one size, so nothing matches by chance
        everywhere = range(start, start + len(code) + 1)
        assert [a for a in everywhere if targets_at(name, start, code, a)] == list(calls)


def test_bytes_that_read_as_two_calls_give_both():
    # All five bytes are `call .+0xd0ff0005`, and the last two are `call *%eax`.
    found = UNWINDABLE["i386"].calls_ending_at(bytes.fromhex("e8 0000 ffd0"), 0x4000_0000)
    assert {(call.size, call.target) for call in found} == {(5, 0x10FF_0000), (2, None)}
