"""Recognises PLT stubs by their instructions, and works out which GOT slot each jumps through."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

ENDBR = rb"\xf3\x0f\x1e[\xfa\xfb]"
# jmp *slot, in 16 bytes after endbr or before the lazy binding's push and jmp, or else in 8.
_X86_STUB = re.compile(
    rb"(?P<endbr>%b)?\xf2?\xff(?P<mode>[\x25\xa3])(?P<operand>.{4})"
    rb"(?(endbr)|(?:(?P<lazy>\x68.{4}\xe9)|\x66?\x90))" % ENDBR,
    re.DOTALL,
)
_BTI_C, _AUTIA1716, _AUTIB1716 = 0xD503245F, 0xD503219F, 0xD50321DF
_BR_X17, _AARCH64_NOP = 0xD61F0220, 0xD503201F
_JALR_T1_T3 = 0x000E0367


class Stub(NamedTuple):
    address: int
    size: int
    slot: int


def x86_stubs(code: bytes, base: int, is_i386: bool, got: int | None) -> Iterator[Stub]:
    """`got` is what %ebx holds in position-independent i386 code."""
    offset = 0
    while offset < len(code):
        match = _X86_STUB.match(code, offset)
        size = 16 if match and (match["endbr"] or match["lazy"]) else 8
        if match:
            operand = int.from_bytes(match["operand"], "little", signed=True)
            if match["mode"] == b"\x25":
                slot = operand & 0xFFFFFFFF if is_i386 else base + match.end("operand") + operand
                yield Stub(base + offset, size, slot)
            elif is_i386 and got is not None:
                yield Stub(base + offset, size, (got + operand) & 0xFFFFFFFF)
        offset += size


def aarch64_stubs(code: bytes, base: int) -> Iterator[Stub]:
    """[bti c]; adrp x16; ldr x17, [x16, #n]; add x16, x16, #n; [aut*1716]; br x17; [nop...]"""
    words = [*_instructions(code), 0, 0, 0, 0, 0]
    for at, adrp in enumerate(words):
        if adrp & 0x9F00001F != 0x90000010 or words[at + 1] & 0xFFC003FF != 0xF9400211:
            continue
        end = at + 3 + (words[at + 3] in (_AUTIA1716, _AUTIB1716))
        if words[end] != _BR_X17:
            continue
        end += 1
        while words[end] == _AARCH64_NOP:
            end += 1
        start = at - (words[at - 1] == _BTI_C)
        pages = _signed((adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3, 21)
        slot = ((base + 4 * at >> 12) + pages << 12) + 8 * (words[at + 1] >> 10 & 0xFFF)
        yield Stub(base + 4 * start, 4 * (end - start), slot)


def riscv_stubs(code: bytes, base: int) -> Iterator[Stub]:
    """auipc t3; lw or ld t3, n(t3); jalr t1, t3; nop"""
    words = _instructions(code)
    for at in range(0, len(words) - 3, 4):
        auipc, load, jump = words[at : at + 3]
        if auipc & 0xFFF == 0xE17 and load & 0xFEFFF == 0xE2E03 and jump == _JALR_T1_T3:
            address = base + 4 * at
            distance = _signed(auipc & 0xFFFFF000, 32) + _signed(load >> 20, 12)
            yield Stub(address, 16, address + distance)


def _instructions(code: bytes) -> tuple[int, ...]:
    """Little-endian, also where the data is not."""
    return struct.unpack_from(f"<{len(code) // 4}I", code)


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)
