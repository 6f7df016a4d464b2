"""Applies relocations to the debug sections of a relocatable file, such as a kernel module."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.arch import relocations
from indexer.base.arrays import IntMap, Vector
from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.elf.file import SHT_CREL, SHT_RELA, ElfFile, Section
from indexer.elf.symbols import read_columns

_IGNORE = cython.declare(uint64_t, relocations.IGNORE)
_ADD = cython.declare(uint64_t, relocations.ADD)
_SUBTRACT = cython.declare(uint64_t, relocations.SUBTRACT)
_SET_RELATIVE = cython.declare(uint64_t, relocations.SET_RELATIVE)
_LOW_SIX_BITS = cython.declare(uint64_t, relocations.LOW_SIX_BITS)
_ULEB128 = cython.declare(uint64_t, relocations.ULEB128)


def relocate(elf: ElfFile, table: Section, content: bytearray) -> None:
    """Patches `content` in place, for sections placed as `layout.section_addresses` says."""
    if table.type == SHT_CREL:
        raise MalformedError(f"{table.name}: compact relocations (CREL) are not supported")
    rules: IntMap = IntMap()
    for number, (does, field) in relocations.rules_by_number(elf.architecture).items():
        rules.put(number, does << 8 | field)
    symbols: Vector = read_columns(elf, elf.linked_section(table))[1]
    entries: Cursor = Cursor(elf.uncompressed(table), table.name, elf.big_endian)
    # Every write below goes to bytes that this cursor has just read, so it is within bounds.
    target: Cursor = Cursor(MemorySource(content), f"the target of {table.name}", elf.big_endian)
    data: cython.p_uchar = cython.cast(cython.p_uchar, content)
    word: uint64_t = elf.word_size
    has_addend: cython.bint = table.type == SHT_RELA
    has_split_info: cython.bint = elf.is_64 and elf.architecture.has_split_relocation_info
    symbol: uint64_t
    kind: uint64_t
    index: uint64_t
    while entries.pos < entries.end:
        offset: uint64_t = entries.uint(word)
        if has_split_info:
            symbol = entries.uint(4)
            entries.skip(3)
            kind = entries.u8()
        else:
            info: uint64_t = entries.uint(word)
            symbol = info >> (32 if word == 8 else 8)
            kind = info - (symbol << (32 if word == 8 else 8))
        value: uint64_t = entries.sint(word) if has_addend else 0
        action: uint64_t = rules.get(kind) >> 8
        width: uint64_t = rules.get(kind) & 0xFF
        if action == _IGNORE:
            continue
        if action == 0:
            raise MalformedError(
                f"{table.name}: relocation type {kind} of machine {elf.machine} is not supported"
            )
        if symbol >= symbols.size:
            raise entries.error(f"symbol {symbol} does not exist")
        value += symbols.at(symbol)
        target.seek(offset)
        old: uint64_t = (
            target.uleb() if width == _ULEB128 else target.uint(width if width <= 8 else 1)
        )
        if action == _SUBTRACT:
            value = old - value
        elif action == _ADD or not has_addend:
            value += old
        if action == _SET_RELATIVE:
            value -= offset
        if width == _LOW_SIX_BITS:
            data[offset] = old & 0xC0 | value & 0x3F
        elif width == _ULEB128:
            for index in range(offset, target.pos):
                data[index] = data[index] & 0x80 | value & 0x7F
                value >>= 7
        else:
            for index in range(width):
                data[offset + (width - 1 - index if target.big_endian else index)] = value & 0xFF
                value >>= 8
