"""Reads `.symtab` and `.dynsym`."""

from typing import TypeAlias

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.base.source import EMPTY
from indexer.elf.file import ET_REL, SHT_SYMTAB_SHNDX, ElfFile, Section
from indexer.elf.layout import section_addresses
from indexer.elf.sharing import SharedBytes

# A symbol is its name, address, size, st_info, and the address where its section ends.
Symbol: TypeAlias = tuple[bytes, int, int, int, int]

_STT_FUNC = cython.declare(uint64_t, 2)
_STT_GNU_IFUNC = cython.declare(uint64_t, 10)
_SHN_LORESERVE = cython.declare(uint64_t, 0xFF00)
_SHN_XINDEX = cython.declare(uint64_t, 0xFFFF)
# SharedBytes need not count a name this short, which takes less memory than the rest of a symbol.
_SHORT_NAME = cython.declare(uint64_t, 200)


def read_columns(elf: ElfFile, table: Section) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """Reads five columns: name offsets, addresses, sizes, st_info, section numbers (0 for none)."""
    names: Vector = Vector()
    addresses: Vector = Vector()
    sizes: Vector = Vector()
    infos: Vector = Vector()
    numbers: Vector = Vector()
    cursor: Cursor = Cursor(elf.uncompressed(table), table.name, elf.big_endian)
    wide_numbers = None
    for section in elf.sections:  # .symtab and .dynsym may each have a table of wide numbers
        if section.type == SHT_SYMTAB_SHNDX and section.link == table.number:
            wide_numbers = section
    overflow: Cursor = Cursor(
        elf.uncompressed(wide_numbers) if wide_numbers else EMPTY, ".symtab_shndx", elf.big_endian
    )
    bases: Vector = Vector(section_addresses(elf))
    is_64: cython.bint = elf.is_64
    relocatable: cython.bint = elf.type == ET_REL
    index: uint64_t
    address: uint64_t = 0
    for index in range(cursor.end // (24 if is_64 else 16)):
        names.push(cursor.uint(4))
        if not is_64:
            address = cursor.uint(4)
            sizes.push(cursor.uint(4))
        infos.push(cursor.u8())
        cursor.skip(1)
        number: uint64_t = cursor.uint(2)
        if is_64:
            address = cursor.uint(8)
            sizes.push(cursor.uint(8))
        if number == _SHN_XINDEX:
            overflow.seek(4 * index)
            number = overflow.uint(4)
        elif number >= _SHN_LORESERVE:
            number = 0
        if number >= bases.size:
            number = 0
        numbers.push(number)
        addresses.push(address + bases.at(number) if relocatable else address)
    return names, addresses, sizes, infos, numbers


def read_symbols(elf: ElfFile, table: Section) -> list[Symbol]:
    """The functions, variables and labels that the file defines."""
    names: Vector
    addresses: Vector
    sizes: Vector
    infos: Vector
    numbers: Vector
    names, addresses, sizes, infos, numbers = read_columns(elf, table)
    string_table = elf.linked_section(table)
    strings: Cursor = Cursor(elf.uncompressed(string_table), string_table.name)
    ends = [base + s.size for base, s in zip(section_addresses(elf), elf.sections, strict=True)]
    has_thumb_bit: cython.bint = elf.architecture.has_thumb_bit
    symbols: list[Symbol] = []
    shared = SharedBytes("names of symbols", table.size + string_table.size)
    index: uint64_t
    for index in range(names.size):
        kind: uint64_t = infos.at(index) & 15
        if not (numbers.at(index) and names.at(index)):
            continue
        if kind > _STT_FUNC and kind != _STT_GNU_IFUNC:
            continue
        strings.seek(names.at(index))
        name: bytes = strings.string()
        if strings.pos - names.at(index) > _SHORT_NAME:
            shared.use(len(name))
        # Labels such as $x and $d only mark where code and data alternate, on ARM and RISC-V.
        # Those that start with .L are the compiler's own.
        if not name or (kind == 0 and (name.startswith(b"$") or name.startswith(b".L"))):  # noqa: PIE810
            continue
        address: uint64_t = addresses.at(index)
        if has_thumb_bit and kind >= _STT_FUNC:
            address -= address & 1
        symbols.append((name, address, sizes.at(index), infos.at(index), ends[numbers.at(index)]))
    return symbols
