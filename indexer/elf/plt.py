"""Names PLT stubs, which have no symbols, by the relocation of the slot that each jumps through.

The order of stubs and relocations is never relied on: it differs between linkers.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.elf.dynamic import DT_PLTGOT, read_tags, read_word
from indexer.elf.file import ET_REL, SHF_ALLOC, SHT_REL, SHT_RELA, ElfFile, Section
from indexer.elf.plt_code import ENDBR, Stub, aarch64_stubs, riscv_stubs, x86_stubs
from indexer.elf.sharing import SharedBytes
from indexer.elf.symbols import Symbol

_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt")
_EM_386, _EM_X86_64, _EM_AARCH64, _EM_RISCV = 3, 62, 183, 243
_LOCAL_FUNCTION = 2
_LAZY_HALF = re.compile(ENDBR + rb"\x68.{4}\xf2?\xe9", re.DOTALL)


class _Types(NamedTuple):
    by_symbol: tuple[int, ...]  # GLOB_DAT and JUMP_SLOT
    by_resolver: int  # IRELATIVE


_RELOCATIONS = {
    _EM_386: _Types((6, 7), 42),
    _EM_X86_64: _Types((6, 7), 37),
    _EM_AARCH64: _Types((1025, 1026), 1032),
    _EM_RISCV: _Types((5,), 58),
}


def read_plt_symbols(elf: ElfFile, indirect_functions: Mapping[int, bytes]) -> list[Symbol]:
    """`indirect_functions` has their names by the addresses of their resolvers."""
    if elf.type == ET_REL or elf.machine not in _RELOCATIONS:
        return []
    sections = [s for s in elf.sections if s.name in _SECTIONS and s.is_code and s.has_content]
    got = _got_address(elf) if sections and elf.machine == _EM_386 else None
    stubs = [stub for section in sections for stub in _stubs(elf, section, got)]
    shared = SharedBytes("names of PLT stubs", elf.source.size)
    names = _slot_names(elf, {stub.slot for stub in stubs}, indirect_functions, shared)
    stubs = [stub for stub in stubs if names.get(stub.slot)]
    stubs += _lazy_halves(elf, stubs)
    shared.use(sum(len(names[stub.slot]) for stub in stubs))
    return [
        (names[slot] + b"@plt", address, size, _LOCAL_FUNCTION, address + size)
        for address, size, slot in stubs
        if address + size < 1 << 64
    ]


def _got_address(elf: ElfFile) -> int | None:
    table = elf.section(".got.plt")
    return read_tags(elf).get(DT_PLTGOT, table.address if table else None)


def _stubs(elf: ElfFile, section: Section, got: int | None) -> Iterator[Stub]:
    code = elf.stored(section).read(0, section.size)
    if elf.machine == _EM_AARCH64:
        return aarch64_stubs(code, section.address)
    if elf.machine == _EM_RISCV:
        return riscv_stubs(code, section.address)
    return x86_stubs(code, section.address, elf.machine == _EM_386, got)


def _lazy_halves(elf: ElfFile, stubs: list[Stub]) -> list[Stub]:
    """With IBT a stub has a second half in `.plt`, where its slot points until it is bound."""
    section = elf.section(".plt")
    if section is None or elf.section(".plt.sec") is None:
        return []
    code = elf.stored(section).read(0, section.size)
    halves = (Stub(read_word(elf, stub.slot), 16, stub.slot) for stub in stubs)
    return [
        half
        for half in halves
        if 0 <= half.address - section.address < section.size
        and _LAZY_HALF.match(code, half.address - section.address)
    ]


def _slot_names(
    elf: ElfFile, slots: set[int], indirect_functions: Mapping[int, bytes], shared: SharedBytes
) -> dict[int, bytes]:
    types = _RELOCATIONS[elf.machine]
    names: dict[int, bytes] = {}
    tables = [s for s in elf.sections if s.type in (SHT_REL, SHT_RELA) and s.flags & SHF_ALLOC]
    # The PLT's own come last, and often spare reading the many others.
    for table in reversed(tables):
        if len(names) == len(slots):
            break
        entry = elf.layout("III", "QQQ") if table.type == SHT_RELA else elf.layout("II", "QQ")
        data = elf.stored(table).read(0, table.size // entry.size * entry.size)
        numbers = {}
        for slot, info, *addend in (row for row in entry.iter_unpack(data) if row[0] in slots):
            number, kind = divmod(info, 1 << 32 if elf.is_64 else 1 << 8)
            if kind == types.by_resolver:
                resolver = addend[0] if addend else read_word(elf, slot)
                names[slot] = indirect_functions.get(resolver, b"")
            elif kind in types.by_symbol:
                numbers[slot] = number
        if numbers:
            names |= _symbol_names(elf, elf.linked_section(table), numbers, shared)
    return names


def _symbol_names(
    elf: ElfFile, table: Section, numbers: dict[int, int], shared: SharedBytes
) -> dict[int, bytes]:
    string_table = elf.linked_section(table)
    strings = Cursor(elf.uncompressed(string_table), string_table.name)
    entries, entry = elf.stored(table), elf.layout("I12x", "I20x")
    names = {}
    for slot, number in numbers.items():
        strings.seek(entry.unpack(entries.read(number * entry.size, entry.size))[0])
        names[slot] = strings.string()
        shared.use(len(names[slot]))
    return names
