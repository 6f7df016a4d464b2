"""Reads the ids that a file is found by: its GNU build-id in lowercase hex, and Go's build id."""

from indexer.base.go_id import GO_ID
from indexer.elf.content_id import content_id, htlhash
from indexer.elf.file import ET_DYN, ET_EXEC, ElfFile
from indexer.elf.identity import read_build_id
from indexer.elf.layout import code_areas

_NT_GO_BUILD_ID = 4
# Each slice that symserver exports has a note with this owner and type. The indexer refuses a file
# that has it, so that a slice never passes for the whole build.
OWN_NOTE, NT_SLICE = b"symserver", 1


def read_ids(elf: ElfFile) -> list[str]:
    """Lists the file's ids. The GNU build-id comes first, if there is one."""
    notes = (note for note in elf.notes() if (note.owner, note.type) == (b"Go", _NT_GO_BUILD_ID))
    go_ids = [note.content.rstrip(b"\0").decode("latin-1") for note in notes]
    return list(filter(None, [read_build_id(elf), *filter(GO_ID.fullmatch, go_ids[:1])]))


def is_linked(elf: ElfFile) -> bool:
    """Whether it is a program, a library, or the debug file of one. An object file is not."""
    return elf.type in (ET_EXEC, ET_DYN) and bool(code_areas(elf))


def read_content_id(elf: ElfFile) -> str | None:
    return content_id(htlhash(elf.source)) if is_linked(elf) else None


def is_slice(elf: ElfFile) -> bool:
    return any((note.owner, note.type) == (OWN_NOTE, NT_SLICE) for note in elf.notes())
