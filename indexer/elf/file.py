"""An ELF file's header, sections, segments and notes, in either class and byte order.

These are unpacked with `struct` because indexing reads them for every file. pyelftools takes 24
times as long to reach a build-id (4 ms in libc), and 30 ms to import in each new worker.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from indexer import arch
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, SliceSource
from indexer.base.text import to_text
from indexer.elf.sharing import SharedBytes

MAGIC = b"\x7fELF"

ET_REL, ET_EXEC, ET_DYN, ET_CORE = 1, 2, 3, 4
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
PF_X, PF_W = 1, 2
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS = 0, 1, 2, 4, 7, 8
SHT_REL, SHT_DYNSYM, SHT_SYMTAB_SHNDX, SHT_CREL = 9, 11, 18, 0x40000014
SHF_ALLOC, SHF_EXECINSTR, SHF_GROUP, SHF_COMPRESSED = 0x2, 0x4, 0x200, 0x800
SHN_LORESERVE = 0xFF00
STT_FUNC, STT_GNU_IFUNC = 2, 10
# A header field holds this when its real value does not fit. The value is then in section 0.
_ESCAPE = 0xFFFF
_LONGEST_SECTION_NAME = 1024


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int

    @property
    def has_content(self) -> bool:
        return self.type not in (SHT_NULL, SHT_NOBITS) and self.size > 0

    @property
    def is_code(self) -> bool:
        return self.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC | SHF_EXECINSTR


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class Note(NamedTuple):
    owner: bytes
    type: int
    content: bytes


class ElfFile:
    def __init__(self, source: ByteSource) -> None:
        self.source = source
        ident = self._read("ELF header", 0, 16)
        if ident[:4] != MAGIC or ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise MalformedError("not an ELF file: unknown magic, class or byte order")
        self.is_64 = ident[4] == 2
        self.word_size: Literal[4, 8] = 8 if self.is_64 else 4
        self.big_endian = ident[5] == 2
        header = self.layout("HHIIIIIHHHHHH", "HHIQQQIHHHHHH")
        fields: tuple[int, ...] = header.unpack(self._read("ELF header", 16, header.size))
        self.type, self.machine, _, self.entry, segments_at, sections_at, self.flags = fields[:7]
        self.architecture = arch.by_machine(self.machine)
        segment_size, segment_count, section_size, section_count, names_index = fields[8:]
        self.sections = self._read_sections(sections_at, section_size, section_count, names_index)
        if segment_count == _ESCAPE and self.sections:
            segment_count = self.sections[0].info
        self.segments = self._read_segments(segments_at, segment_size, segment_count)

    def layout(self, narrow: str, wide: str) -> struct.Struct:
        """Picks the format for 32-bit or for 64-bit files, and adds this file's byte order."""
        return struct.Struct((">" if self.big_endian else "<") + (wide if self.is_64 else narrow))

    def section(self, name: str) -> Section | None:
        """The section of that name, if it has content in this file."""
        return self._by_name.get(name)

    def section_of_type(self, section_type: int) -> Section | None:
        return next((s for s in self.sections if s.type == section_type and s.size), None)

    def linked_section(self, section: Section) -> Section:
        if not 0 < section.link < len(self.sections):
            raise MalformedError(f"{section.name} links to a section that does not exist")
        return self.sections[section.link]

    def relocations_of(self, section: Section) -> Section | None:
        """Only object files need relocating. vmlinux keeps tables that its linker has applied."""
        return self._relocations.get(section.number) if self.type == ET_REL else None

    def load_at(self, address: int) -> Segment | None:
        """The loadable segment that holds the address."""
        position = bisect_right(self._loads, address, key=lambda segment: segment.address)
        load = self._loads[position - 1] if position else None
        is_inside = load and address - load.address < max(load.file_size, load.memory_size)
        return load if is_inside else None

    def loaded_at(self, address: int) -> ByteSource:
        """The file's bytes from that address to the end of its segment."""
        segment = self.load_at(address)
        if segment is None or (skipped := address - segment.address) >= segment.file_size:
            raise MalformedError(f"address {address:#x} is not in the file")
        return SliceSource(self.source, segment.offset + skipped, segment.file_size - skipped)

    def uncompressed(self, section: Section) -> ByteSource:
        """Like `stored`, for the sections that we cannot inflate: symbols, names, relocations."""
        if section.flags & SHF_COMPRESSED:
            raise MalformedError(
                f"{section.name} is compressed, which is supported only for debug sections"
            )
        return self.stored(section)

    def stored(self, section: Section) -> ByteSource:
        """A section's bytes as they lie in the file, compressed or not."""
        self._check(f"section {section.name}", section.offset, section.size)
        return SliceSource(self.source, section.offset, section.size)

    def read_section(self, section: Section) -> bytes:
        return self.stored(section).read(0, section.size)

    def check_complete(self) -> None:
        """Raises if the file is shorter than its headers say, or its sections overlap absurdly."""
        shared = SharedBytes("sections", self.source.size)
        for section in self.sections:
            if section.has_content:
                shared.use(self.stored(section).size)
        # A file with sections may be a debug file, whose segments describe bytes that it lacks.
        if not self.sections:
            for segment in self.segments:
                self._check("segment", segment.offset, segment.file_size)

    def notes(self) -> Iterator[Note]:
        areas = [(s.offset, s.size, s.alignment) for s in self.sections if s.type == SHT_NOTE]
        if not areas:
            segments = (s for s in self.segments if s.type == PT_NOTE)
            areas = [(s.offset, s.file_size, s.alignment) for s in segments]
        header = self.layout("III", "III")
        shared = SharedBytes("notes", self.source.size)
        for offset, size, alignment in areas:
            data = self._read("notes", offset, size)
            shared.use(size)
            mask = 7 if alignment == 8 else 3
            position = 0
            while position + header.size <= size:
                owner_size, content_size, note_type = header.unpack_from(data, position)
                position += header.size
                content_at = (position + owner_size + mask) & ~mask
                if content_at + content_size > size:
                    break  # some note sections hold free-form bytes
                owner = data[position : position + owner_size].rstrip(b"\0")
                yield Note(owner, note_type, data[content_at : content_at + content_size])
                position = (content_at + content_size + mask) & ~mask

    @cached_property
    def _by_name(self) -> dict[str, Section]:
        # Object files repeat a name in each COMDAT group. We want the section outside the groups.
        ranked = sorted(self.sections, key=lambda s: (not s.flags & SHF_GROUP, -s.number))
        return {section.name: section for section in ranked if section.has_content}

    @cached_property
    def _relocations(self) -> dict[int, Section]:
        tables = (s for s in reversed(self.sections) if s.type in (SHT_REL, SHT_RELA, SHT_CREL))
        return {table.info: table for table in tables}

    @cached_property
    def _loads(self) -> list[Segment]:
        loads = (s for s in self.segments if s.type == PT_LOAD and (s.file_size or s.memory_size))
        return sorted(loads, key=lambda segment: (segment.address, segment.file_size))

    def _check(self, what: str, offset: int, size: int) -> None:
        if size and offset + size > self.source.size:
            raise MalformedError(
                f"the ELF file is cut short: it has {self.source.size} bytes,"
                f" and its {what} should end at {offset + size}"
            )

    def _read(self, what: str, offset: int, size: int) -> bytes:
        self._check(what, offset, size)
        return self.source.read(offset, size) if size else b""

    def _read_table(
        self, what: str, entry: struct.Struct, offset: int, entry_size: int, count: int
    ) -> list[tuple[int, ...]]:
        if count and entry_size != entry.size:
            raise MalformedError(f"the {what} has entries of {entry_size} bytes, not {entry.size}")
        return list(entry.iter_unpack(self._read(what, offset, count * entry.size)))

    def _read_sections(self, offset: int, size: int, count: int, names_at: int) -> list[Section]:
        if not offset:
            return []
        table = ("section table", self.layout("10I", "IIQQQQIIQQ"), offset, size)
        rows = self._read_table(*table, count or self._read_table(*table, 1)[0][5])
        if not rows:
            return []
        if names_at == _ESCAPE:
            names_at = rows[0][6]
        if names_at >= len(rows):
            raise MalformedError("the section of section names does not exist")
        if names_at and rows[names_at][2] & SHF_COMPRESSED:
            raise MalformedError("the section names are compressed, which is not supported")
        names = self._read("section names", *rows[names_at][4:6]) if names_at else b""

        def name_at(start: int) -> str:
            end = names.find(b"\0", start, start + _LONGEST_SECTION_NAME)
            return to_text(names[start : end if end >= 0 else start + _LONGEST_SECTION_NAME])

        return [Section(number, name_at(row[0]), *row[1:9]) for number, row in enumerate(rows)]

    def _read_segments(self, offset: int, size: int, count: int) -> list[Segment]:
        if not offset:
            return []
        rows = self._read_table("segment table", self.layout("8I", "II6Q"), offset, size, count)
        order = (0, 1, 2, 3, 5, 6, 7) if self.is_64 else (0, 6, 1, 2, 4, 5, 7)
        return [Segment(*(row[field] for field in order)) for row in rows]
