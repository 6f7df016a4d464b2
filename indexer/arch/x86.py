"""The instructions that x86-64 and i386 encode alike: PLT stubs and calls."""

import re
from collections.abc import Iterator

from indexer.arch.model import CallInstruction, PltStub

LONGEST_CALL = 7
_ENDBR = rb"\xf3\x0f\x1e[\xfa\xfb]"
# endbr; push $index; [bnd] jmp
LAZY_HALF = _ENDBR + rb"\x68.{4}\xf2?\xe9"
# A stub is built around `jmp *slot`. It takes 16 bytes if an endbr comes before that, or if the
# push and jmp of lazy binding come after it. Otherwise a nop pads it to 8 bytes.
_STUB = (
    rb"(?P<endbr>%b)?\xf2?\xff(?P<mode>[\x25\xa3])(?P<operand>.{4})"
    rb"(?(endbr)|(?:(?P<lazy>\x68.{4}\xe9)|\x66?\x90))" % _ENDBR
)


def find_stubs(code: bytes, base: int, got: int | None, *, bits: int) -> Iterator[PltStub]:
    """Position-independent i386 code finds its slots from %ebx, which holds the address `got`."""
    pattern = re.compile(_STUB, re.DOTALL)
    offset = 0
    while offset < len(code):
        match = pattern.match(code, offset)
        size = 16 if match and (match["endbr"] or match["lazy"]) else 8
        if match:
            operand = int.from_bytes(match["operand"], "little", signed=True)
            if match["mode"] == b"\x25":  # an absolute address on i386, and from %rip on x86-64
                slot = operand & 0xFFFFFFFF if bits == 32 else base + match.end("operand") + operand
                yield PltStub(base + offset, size, slot)
            elif got is not None:
                yield PltStub(base + offset, size, (got + operand) & 0xFFFFFFFF)
        offset += size


def calls_ending_at(code: bytes, address: int, *, bits: int) -> list[CallInstruction]:
    """Instructions vary in length and cannot be decoded backwards, so each length is tried.

    Prefixes come before the opcode, and those that compilers emit do not change what follows it.
    """
    calls = []
    if len(code) >= 5 and code[-5] == 0xE8:
        distance = int.from_bytes(code[-4:], "little", signed=True)
        calls.append(CallInstruction(5, (address + distance) % (1 << bits)))
    if 0xFF not in code:
        return calls
    for size in range(2, min(len(code), LONGEST_CALL) + 1):
        # The opcode FF is a call when the middle field of its ModRM byte is 2.
        is_call = code[-size] == 0xFF and code[1 - size] >> 3 & 7 == 2
        if is_call and 1 + _operand_size(code[1 - size :]) == size:
            calls.append(CallInstruction(size))
    return calls


def _operand_size(operand: bytes) -> int:
    """Counts a ModRM byte, and the SIB byte and the displacement that it asks for."""
    mode, base = operand[0] >> 6, operand[0] & 7
    if mode == 3:  # a register
        return 1
    has_sib = base == 4
    if has_sib and len(operand) > 1:
        base = operand[1] & 7
    # Mode 0 has no displacement, except that base 5 stands for one of four bytes.
    displacement = (4 if base == 5 else 0, 1, 4)[mode]
    return 1 + has_sib + displacement
