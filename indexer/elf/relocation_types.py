"""The relocations that debug sections use, by machine, from each processor's ELF supplement."""

# What a relocation does to the field at its offset, given symbol + addend.
IGNORE, SET, ADD, SUBTRACT, SET_RELATIVE = 1, 2, 3, 4, 5
# A field is 1 to 8 bytes wide, or one of these.
LOW_SIX_BITS, ULEB128 = 9, 10


def _absolute(four: int, eight: int | None, *thread_local: int) -> dict[int, tuple[int, int]]:
    # Offsets of thread-local variables play no part in finding code.
    types = dict.fromkeys((0, *thread_local), (IGNORE, 0)) | {four: (SET, 4)}
    return types if eight is None else types | {eight: (SET, 8)}


def _run(first: int, action: int, *widths: int) -> dict[int, tuple[int, int]]:
    return {first + step: (action, width) for step, width in enumerate(widths)}


# RISC-V and LoongArch linkers shorten code, so even a length is a pair of relocations.
_RISCV = (
    _absolute(1, 2, 8, 9, 51)
    | _run(33, ADD, 1, 2, 4, 8)
    | _run(37, SUBTRACT, 1, 2, 4, 8)
    | _run(52, SUBTRACT, LOW_SIX_BITS)
    | _run(53, SET, LOW_SIX_BITS, 1, 2, 4)
    | {57: (SET_RELATIVE, 4), 60: (SET, ULEB128), 61: (SUBTRACT, ULEB128)}
)
_LOONGARCH = (
    _absolute(1, 2, 8, 9, 100)
    | _run(47, ADD, 1, 2, 3, 4, 8)
    | _run(52, SUBTRACT, 1, 2, 3, 4, 8)
    | {105: (ADD, LOW_SIX_BITS), 106: (SUBTRACT, LOW_SIX_BITS)}
    | {107: (ADD, ULEB128), 108: (SUBTRACT, ULEB128)}
)

EM_MIPS = 8
BY_MACHINE: dict[int, dict[int, tuple[int, int]]] = {
    3: _absolute(1, None, 32),  # i386
    EM_MIPS: _absolute(2, 18, 39, 41),
    20: _absolute(1, None, 78),  # PowerPC
    21: _absolute(1, 38, 78),  # 64-bit PowerPC
    22: _absolute(4, 22, 52, 53),  # s390
    40: _absolute(2, None, 106),  # ARM
    43: _absolute(3, 32, 76, 77) | {23: (SET, 4), 54: (SET, 8)},  # SPARC V9
    62: _absolute(10, 1, 17, 21) | {11: (SET, 4), 2: (SET_RELATIVE, 4)},  # x86-64
    183: _absolute(258, 257, 256, 1029),  # AArch64
    243: _RISCV,
    258: _LOONGARCH,
}
