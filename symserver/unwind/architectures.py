"""The processors that can be unwound. Registers are numbered as each one's ABI does for DWARF."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Architecture:
    name: str
    machine: int
    word_size: int
    registers: tuple[str, ...]
    pc: int
    sp: int
    frame_pointer: int
    link_register: int | None = None  # where a call leaves the return address, if not on the stack


X86_64 = Architecture(
    "x86_64",
    machine=62,
    word_size=8,
    registers=(
        *("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"),
        *(f"r{number}" for number in range(8, 16)),
        "rip",
    ),
    pc=16,
    sp=7,
    frame_pointer=6,
)
I386 = Architecture(
    "i386",
    machine=3,
    word_size=4,
    registers=("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"),
    pc=8,
    sp=4,
    frame_pointer=5,
)
AARCH64 = Architecture(
    "aarch64",
    machine=183,
    word_size=8,
    registers=(*(f"x{number}" for number in range(31)), "sp", "pc"),
    pc=32,
    sp=31,
    frame_pointer=29,
    link_register=30,
)
ARCHITECTURES = {each.name: each for each in (X86_64, I386, AARCH64)}
