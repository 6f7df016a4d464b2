"""Writes an ELF file of the same class, byte order and machine as another."""

from collections.abc import Sequence
from typing import NamedTuple

from indexer.base.errors import LimitError
from indexer.base.source import Bytes
from indexer.elf.file import ET_REL, PT_LOAD, PT_NOTE, SHT_NOBITS, SHT_NOTE, ElfFile, Segment

SHT_STRTAB = 3
_MOST_SECTIONS = 0xFF00
_PF_R = 4


class NewSection(NamedTuple):
    name: str
    type: int
    content: Bytes = b""
    flags: int = 0
    address: int = 0
    absent_size: int = 0  # the size to state for a section without content
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


def encode_note(model: ElfFile, owner: bytes, note_type: int, content: bytes) -> bytes:
    header = model.layout("III", "III").pack(len(owner) + 1, len(content), note_type)
    return header + owner + bytes(4 - len(owner) % 4) + content + bytes(-len(content) % 4)


def check_section_count(count: int) -> None:
    if count + 2 >= _MOST_SECTIONS:
        raise LimitError(f"a slice cannot have {count} sections")


def write_elf(model: ElfFile, sections: Sequence[NewSection]) -> bytes:
    """Sections are numbered from 1. The model's loaded segments are kept, without content."""
    check_section_count(len(sections))
    names = [section.name.encode() + b"\0" for section in sections] + [b".shstrtab\0"]
    sections = [*sections, NewSection(".shstrtab", SHT_STRTAB, b"\0" + b"".join(names))]
    header = model.layout("16sHHIIIIIHHHHHH", "16sHHIQQQIHHHHHH")
    section_row = model.layout("10I", "IIQQQQIIQQ")
    segment_row = model.layout("8I", "II6Q")
    has_segments = model.type != ET_REL
    segments = [_emptied(s) for s in model.segments if s.type == PT_LOAD and has_segments]
    note_count = sum(section.type == SHT_NOTE and has_segments for section in sections)
    file = bytearray(header.size + segment_row.size * (len(segments) + note_count))
    rows = [bytes(section_row.size)]
    name_at = 1
    for name, section in zip(names, sections, strict=True):
        size = section.absent_size
        if section.type != SHT_NOBITS:
            file += bytes(-len(file) % 8)
            size = len(section.content)
        place = (section.address, len(file), size)
        rest = (section.link, section.info, section.alignment, section.entry_size)
        rows.append(section_row.pack(name_at, section.type, section.flags, *place, *rest))
        if section.type == SHT_NOTE and has_segments:  # LLVM finds a build-id only in segments
            where = (len(file), section.address, size, size, section.alignment)
            segments.append(Segment(PT_NOTE, _PF_R, *where))
        file += section.content
        name_at += len(name)
    file += bytes(-len(file) % 8)
    start = header.pack(
        *(model.source.read(0, 16), model.type, model.machine, 1, model.entry),
        *(header.size if segments else 0, len(file), model.flags, header.size),
        *(segment_row.size, len(segments), section_row.size, len(rows), len(rows) - 1),
    )
    for kind, flags, offset, address, file_size, memory_size, alignment in segments:
        extent = (offset, address, address, file_size, memory_size)
        fields = (flags, *extent) if model.is_64 else (*extent, flags)
        start += segment_row.pack(kind, *fields, alignment)
    file[: len(start)] = start
    return b"".join([file, *rows])


def _emptied(segment: Segment) -> Segment:
    return segment._replace(offset=segment.address % max(segment.alignment, 1), file_size=0)
