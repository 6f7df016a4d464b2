"""Names PLT stubs, which have no symbols, by the relocation of the slot that each jumps through.

Stubs are not matched to relocations by their order, because that differs between linkers.
"""

import re
from collections.abc import Mapping

from indexer.arch.model import Plt, PltStub
from indexer.base.cursor import Cursor
from indexer.elf.dynamic import DT_PLTGOT, read_tags, read_word
from indexer.elf.file import ET_REL, SHF_ALLOC, SHT_REL, SHT_RELA, ElfFile, Section
from indexer.elf.sharing import SharedBytes
from indexer.elf.symbols import Symbol

_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt")
_LOCAL_FUNCTION = 2


def read_plt_symbols(elf: ElfFile, indirect_functions: Mapping[int, bytes]) -> list[Symbol]:
    """`indirect_functions` maps the address of each IFUNC's resolver to the function's name."""
    plt = elf.architecture.plt
    if plt is None or elf.type == ET_REL:
        return []
    sections = [s for s in elf.sections if s.name in _SECTIONS and s.is_code and s.has_content]
    got = _got_address(elf) if sections and plt.needs_got else None
    stubs = [
        stub
        for section in sections
        for stub in plt.find_stubs(elf.read_section(section), section.address, got)
    ]
    shared = SharedBytes("names of PLT stubs", elf.source.size)
    names = _slot_names(elf, plt, {stub.slot for stub in stubs}, indirect_functions, shared)
    stubs = [stub for stub in stubs if names.get(stub.slot)]
    stubs += _lazy_halves(elf, plt, stubs)
    shared.use(sum(len(names[stub.slot]) for stub in stubs))
    return [
        (names[s.slot] + b"@plt", s.address, s.size, _LOCAL_FUNCTION, s.address + s.size)
        for s in stubs
        if s.address + s.size < 1 << 64
    ]


def _got_address(elf: ElfFile) -> int | None:
    table = elf.section(".got.plt")
    return read_tags(elf).get(DT_PLTGOT, table.address if table else None)


def _lazy_halves(elf: ElfFile, plt: Plt, stubs: list[PltStub]) -> list[PltStub]:
    """With Intel's IBT, a stub has a second half in `.plt`. Its slot points there at first."""
    section = elf.section(".plt")
    if plt.lazy_half is None or section is None or elf.section(".plt.sec") is None:
        return []
    code, pattern = elf.read_section(section), re.compile(plt.lazy_half, re.DOTALL)
    halves = (PltStub(read_word(elf, stub.slot), 16, stub.slot) for stub in stubs)
    return [
        half
        for half in halves
        if 0 <= half.address - section.address < section.size
        and pattern.match(code, half.address - section.address)
    ]


def _slot_names(
    elf: ElfFile,
    plt: Plt,
    slots: set[int],
    indirect_functions: Mapping[int, bytes],
    shared: SharedBytes,
) -> dict[int, bytes]:
    names: dict[int, bytes] = {}
    tables = [s for s in elf.sections if s.type in (SHT_REL, SHT_RELA) and s.flags & SHF_ALLOC]
    # The PLT's own table comes last. Starting there often saves reading the much larger others.
    for table in reversed(tables):
        if len(names) == len(slots):
            break
        entry = elf.layout("III", "QQQ") if table.type == SHT_RELA else elf.layout("II", "QQ")
        data = elf.stored(table).read(0, table.size // entry.size * entry.size)
        numbers = {}
        for slot, info, *addend in (row for row in entry.iter_unpack(data) if row[0] in slots):
            number, kind = divmod(info, 1 << 32 if elf.is_64 else 1 << 8)
            if kind == plt.resolver_relocation:
                resolver = addend[0] if addend else read_word(elf, slot)
                names[slot] = indirect_functions.get(resolver, b"")
            elif kind in plt.symbol_relocations:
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
