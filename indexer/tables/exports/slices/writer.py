"""Puts a slice together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from indexer.base.errors import MalformedError
from indexer.elf.file import (
    ET_REL,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_PROGBITS,
    SHT_REL,
    SHT_SYMTAB,
    ElfFile,
    Section,
)
from indexer.elf.identity import NT_GNU_BUILD_ID
from indexer.elf.ids import NT_SLICE, OWN_NOTE
from indexer.elf.layout import section_addresses
from indexer.tables.build_reader import BuildReader
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.export import Export, Reasons
from indexer.tables.exports.slices.container import (
    SHT_STRTAB,
    NewSection,
    check_section_count,
    encode_note,
    write_elf,
)
from indexer.tables.exports.slices.output import Output
from indexer.tables.exports.slices.relocations import relocation_section_type, take_relocations
from indexer.tables.exports.slices.selection import Selection
from indexer.tables.exports.slices.symbols import (
    STT_SECTION,
    SliceSymbol,
    choose_symbols,
    derived_symbols,
    encode_symbols,
)
from indexer.tables.exports.slices.units import UnitWriter
from indexer.tables.reasons import Reason
from indexer.tables.unit_map import Range

_BUILD_ID_SECTION = ".note.gnu.build-id"
_LARGEST_NOTES = 4096
# Write, alloc, execute and thread-local. Other flags describe content or links that a slice lacks.
_KEPT_FLAGS = 0x407
_SHF_INFO_LINK = 0x40


class SliceOptions(NamedTuple):
    addresses: Sequence[int]  # as the tables have them
    landmarks: Sequence[int]  # further addresses whose symbols are to be included
    reasons: Mapping[int, str]  # why some requested addresses are missing from `addresses`


def write_slice(reader: BuildReader, options: SliceOptions) -> Export:
    elf = reader.primary.elf
    reasons = Reasons()
    for reason, detail in options.reasons.items():
        reasons.add(reason, detail)
    wanted = _units_for(reader, options.addresses, reasons)
    output = Output(elf.big_endian, reasons)
    if wanted:
        UnitWriter(output, reader.symbols.code).write(Selection(reader, wanted, output).parts)

    originals = [s for s in elf.sections if s.flags & SHF_ALLOC or s.name == _BUILD_ID_SECTION]
    check_section_count(len(originals))  # a symbol has only 16 bits for its section's number
    sections = [_stand_in(elf, section) for section in originals]
    ranges = [pair for pairs in wanted.values() for pair in pairs]
    ranges += [(address, address + 1) for address in (*options.addresses, *options.landmarks)]
    symbols = []
    try:
        symbols = _symbols_for(reader, ranges, originals)
    except MalformedError as error:
        reasons.add(Reason.MALFORMED, str(error))
    symbols += derived_symbols(elf, reader.symbols, options.addresses, originals, symbols)
    _add_tables(elf, originals, sections, symbols, output.finish())
    sections += _notes(elf, sections, reader.manifest.revision, reasons)
    return Export(write_elf(elf, sections), reasons.details)


def _units_for(
    reader: BuildReader, addresses: Sequence[int], reasons: Reasons
) -> dict[int, list[Range]]:
    unit_map, symbols = reader.unit_map, reader.symbols
    numbers = set()
    for address in addresses:
        if unit_map.is_dwarf(number := unit_map.spans.find(address)):
            numbers.add(number)
            continue
        if unit_map.error and reader.manifest.dwarf:  # damage to other tables does not matter here
            reasons.add(Reason.MALFORMED, unit_map.error)
        reasons.add(Reason.NO_LINE_INFO | (0 if symbols.spans.find(address) else Reason.NO_SYMBOL))
    return {unit_map.offset(number): unit_map.ranges[number] for number in sorted(numbers)}


def _stand_in(elf: ElfFile, section: Section) -> NewSection:
    """Keeps only a section's header, as a debug file does. Notes stay whole, for their ids."""
    flags = section.flags & _KEPT_FLAGS
    new = NewSection(section.name, SHT_NOBITS, b"", flags, section.address, section.size)
    if section.type == SHT_NOTE and section.size <= _LARGEST_NOTES:
        new = new._replace(type=SHT_NOTE, content=elf.stored(section).read(0, section.size))
    return new._replace(alignment=section.alignment)


def _symbols_for(
    reader: BuildReader, ranges: Sequence[Range], originals: Sequence[Section]
) -> list[SliceSymbol]:
    if reader.manifest.symbols is None:
        return []
    # A symbol without a size covers addresses that lie well after it.
    table = reader.symbols
    covering = {table.spans.find(low) for low, _ in ranges} - {0}
    starts = [(table.addresses[symbol], table.addresses[symbol] + 1) for symbol in covering]
    # The symbols may come from another file of the build, whose sections have other numbers.
    elf = reader.file(reader.manifest.symbols).elf
    by_name = defaultdict(list)
    for number, section in enumerate(originals, 1):
        by_name[section.name].append(number)
    numbers = {s.number: by_name[s.name].pop(0) for s in elf.sections if by_name[s.name]}
    return choose_symbols(elf, [*ranges, *starts], numbers)


def _add_tables(
    elf: ElfFile,
    originals: Sequence[Section],
    sections: list[NewSection],
    symbols: Sequence[SliceSymbol],
    dwarf: Mapping[str, Encoder],
) -> None:
    placed = []  # the address and the number of each section that relocations may refer to
    if elf.type == ET_REL:
        addresses = section_addresses(elf)
        placed = sorted(
            (addresses[section.number], number)
            for number, section in enumerate(originals, 1)
            if section.flags & SHF_EXECINSTR and section.size
        )
    # ELF wants local symbols first. Markers precede all file symbols, so as to belong to no file.
    symbols = [SliceSymbol(b"", 0, 0, STT_SECTION, 0, number) for _, number in placed] + sorted(
        symbols, key=lambda symbol: (not symbol.is_local, not symbol.is_marker)
    )
    table, strings = encode_symbols(elf, symbols)
    word = elf.word_size
    symtab = len(sections) + 1
    sections.append(
        NewSection(
            ".symtab",
            SHT_SYMTAB,
            table,
            link=symtab + 1,
            info=1 + sum(symbol.is_local for symbol in symbols),
            alignment=word,
            entry_size=len(table) // (1 + len(symbols)),
        )
    )
    sections.append(NewSection(".strtab", SHT_STRTAB, strings))
    kind = relocation_section_type(elf)
    starts = [start for start, _ in placed]
    for name, content in dwarf.items():
        relocations = take_relocations(elf, content, starts) if starts else b""
        sections.append(NewSection(name, SHT_PROGBITS, content.data))
        if relocations:
            sections.append(
                NewSection(
                    (".rel" if kind == SHT_REL else ".rela") + name,
                    kind,
                    relocations,
                    flags=_SHF_INFO_LINK,
                    link=symtab,
                    info=len(sections),
                    alignment=word,
                    entry_size=word * (2 if kind == SHT_REL else 3),
                )
            )


def _notes(
    elf: ElfFile, sections: Sequence[NewSection], revision: str, reasons: Reasons
) -> Iterator[NewSection]:
    copied = b"".join(section.content for section in sections if section.type == SHT_NOTE)
    for note in elf.notes():
        is_id = (note.owner, note.type) == (b"GNU", NT_GNU_BUILD_ID)
        if is_id and note.content not in copied:
            yield NewSection(_BUILD_ID_SECTION, SHT_NOTE, encode_note(elf, *note), alignment=4)
    names = [str(Reason(reason).name).lower() for reason in sorted(reasons.details)]
    facts = msgspec.json.encode({"revision": revision, "reasons": names})
    content = encode_note(elf, OWN_NOTE, NT_SLICE, facts)
    yield NewSection(".note.symserver", SHT_NOTE, content, alignment=4)
