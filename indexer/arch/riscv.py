"""RISC-V. Its linkers shorten code, so in an object file even a length takes two relocations."""

import struct
from collections.abc import Iterator

from indexer.arch.model import Architecture, Plt, PltStub, signed
from indexer.arch.relocations import (
    ADD,
    IGNORED,
    LOW_SIX_BITS,
    SET,
    SET_RELATIVE,
    SUBTRACT,
    ULEB128,
)

_JALR_T1_T3 = 0x000E0367


def _find_stubs(code: bytes, base: int, got: int | None) -> Iterator[PltStub]:
    """auipc t3; lw or ld t3, n(t3); jalr t1, t3; nop"""
    for at in range(0, len(code) - 15, 16):
        auipc, load, jump = struct.unpack_from("<3I", code, at)
        if auipc & 0xFFF == 0xE17 and load & 0xFEFFF == 0xE2E03 and jump == _JALR_T1_T3:
            distance = signed(auipc & 0xFFFFF000, 32) + signed(load >> 20, 12)
            yield PltStub(base + at, 16, base + at + distance)


RISCV = Architecture(
    machine=243,
    plt=Plt(find_stubs=_find_stubs, symbol_relocations=(5,), resolver_relocation=58),
    debug_relocations={  # pyelftools has no names for these
        1: (SET, 4),
        2: (SET, 8),
        **dict.fromkeys((8, 9, 51), IGNORED),  # TLS_DTPREL32, TLS_DTPREL64 and RELAX
        **{33 + step: (ADD, width) for step, width in enumerate((1, 2, 4, 8))},
        **{37 + step: (SUBTRACT, width) for step, width in enumerate((1, 2, 4, 8))},
        52: (SUBTRACT, LOW_SIX_BITS),
        **{53 + step: (SET, width) for step, width in enumerate((LOW_SIX_BITS, 1, 2, 4))},
        57: (SET_RELATIVE, 4),
        60: (SET, ULEB128),
        61: (SUBTRACT, ULEB128),
    },
)
