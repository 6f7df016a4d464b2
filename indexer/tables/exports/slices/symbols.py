"""Chooses the symbols of a slice, and encodes them as its `.symtab`."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.elf.file import (
    ET_REL,
    SHF_ALLOC,
    SHN_LORESERVE,
    SHT_DYNSYM,
    SHT_SYMTAB,
    STT_FUNC,
    ElfFile,
    Section,
)
from indexer.elf.layout import section_addresses
from indexer.tables.exports.ranges import merge_ranges
from indexer.tables.symbol_builder import GLOBAL_FUNCTION
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import Range

STT_SECTION = 3
_STT_FILE, _STT_TLS = 4, 6
_SHN_ABS = 0xFFF1
_OMITTED = b"??"
_LAYOUTS = ("IIIBBH", "IBBHQQ")


class SliceSymbol(NamedTuple):
    name: bytes
    value: int
    size: int
    info: int
    other: int
    section: int

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == 0

    @property
    def is_marker(self) -> bool:
        return self.name == _OMITTED


def choose_symbols(
    elf: ElfFile, ranges: Iterable[Range], numbers: Mapping[int, int]
) -> list[SliceSymbol]:
    """Returns the symbols in `ranges`, in file order. `numbers` gives each section's new number.

    Tools let a symbol run on to the next one, so `??` marks where the omitted ones begin.
    """
    table = elf.section_of_type(SHT_SYMTAB) or elf.section_of_type(SHT_DYNSYM)
    if table is None:
        return []
    layout = elf.layout(*_LAYOUTS)
    if table.size % layout.size:
        raise MalformedError(f"{table.name} ends in the middle of a symbol")
    rows = list(layout.iter_unpack(elf.stored(table).read(0, table.size)))
    if elf.is_64:
        rows = [(name, value, size, *rest) for name, *rest, value, size in rows]
    kept: set[int] = set()
    markers = []
    merged = merge_ranges(ranges)
    highs = [high for _, high in merged]
    last_kept = None
    for address, index in sorted(_placed(elf, rows, numbers)):
        _, value, size, _, _, section = rows[index]
        at = bisect_right(highs, address)
        if at < len(merged) and merged[at][0] < address + max(size, 1):
            kept.add(index)
            last_kept = address
        elif last_kept is not None and last_kept < address:
            markers.append(SliceSymbol(_OMITTED, value, 0, 0, 0, numbers[section]))
            last_kept = None
    strings = elf.linked_section(table)
    return markers + list(_named(rows, kept, Cursor(elf.stored(strings), strings.name), numbers))


def derived_symbols(
    elf: ElfFile,
    table: SymbolTable,
    addresses: Iterable[int],
    sections: Sequence[Section],
    chosen: Sequence[SliceSymbol],
) -> list[SliceSymbol]:
    """Adds symbols for `addresses` whose names come from MiniDebugInfo, Go's table or the PLT."""
    if elf.type == ET_REL:
        return []
    taken = {symbol.value & ~int(elf.architecture.has_thumb_bit) for symbol in chosen}
    symbols = []
    for symbol in sorted(set(map(table.spans.find, addresses)) - {0}):
        start, size = table.addresses[symbol], table.sizes[symbol]
        if start not in taken:
            inside = (n for n, s in enumerate(sections, 1) if 0 <= start - s.address < s.size)
            name = table.strings.text(table.names[symbol]).encode()
            symbols.append(
                SliceSymbol(name, start, size, GLOBAL_FUNCTION, 0, next(inside, _SHN_ABS))
            )
    taken.update(symbol.value for symbol in symbols)
    return symbols + [
        SliceSymbol(_OMITTED, symbol.value + symbol.size, 0, 0, 0, symbol.section)
        for symbol in symbols
        if symbol.value + symbol.size not in taken
    ]


def encode_symbols(elf: ElfFile, symbols: Sequence[SliceSymbol]) -> tuple[bytes, bytes]:
    """Returns the content of `.symtab`, which starts with the null symbol, and of `.strtab`."""
    layout = elf.layout(*_LAYOUTS)
    table = bytearray(layout.size)
    strings = bytearray(1)
    for name, value, size, *rest in symbols:
        fields = (*rest, value, size) if elf.is_64 else (value, size, *rest)
        table += layout.pack(len(strings) if name else 0, *fields)
        strings += name + b"\0"
    return bytes(table), bytes(strings)


def _placed(
    elf: ElfFile, rows: Sequence[tuple[int, ...]], numbers: Mapping[int, int]
) -> Iterator[tuple[int, int]]:
    """Yields the address, as our tables have it, and the index of each symbol that is loaded."""
    bases = section_addresses(elf) if elf.type == ET_REL else [0] * len(elf.sections)
    for index, (_, value, _, info, _, section) in enumerate(rows):
        kind = info & 15
        if section >= SHN_LORESERVE or section not in numbers or kind in (STT_SECTION, _STT_TLS):
            continue
        if elf.sections[section].flags & SHF_ALLOC:
            thumb_bit = value & 1 if elf.architecture.has_thumb_bit and kind == STT_FUNC else 0
            yield bases[section] + value - thumb_bit, index


def _named(
    rows: Sequence[tuple[int, ...]], kept: set[int], strings: Cursor, numbers: Mapping[int, int]
) -> Iterator[SliceSymbol]:
    def name_at(offset: int) -> bytes:
        strings.seek(offset)
        return strings.string()

    file = None  # tools take a file symbol for the source of the local symbols that follow it
    for index, (name, value, size, info, other, section) in enumerate(rows):
        if info & 15 == _STT_FILE:
            file = name
        elif index in kept:
            symbol = SliceSymbol(name_at(name), value, size, info, other, numbers[section])
            if file is not None and symbol.is_local:
                yield SliceSymbol(name_at(file), 0, 0, _STT_FILE, 0, _SHN_ABS)
                file = None
            yield symbol
