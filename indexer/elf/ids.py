"""Reads the ids that a file is found by: its GNU build-id in lowercase hex, and Go's build id."""

from indexer.base.go_id import GO_ID
from indexer.elf.file import ElfFile
from indexer.elf.identity import read_build_id

_NT_GO_BUILD_ID = 4
# symserver puts a note with this owner and type into each slice that it exports.
_OWN_NOTE, _NT_SLICE = b"symserver", 1


def read_ids(elf: ElfFile) -> list[str]:
    """Lists the file's ids. The GNU build-id comes first, if there is one."""
    notes = (note for note in elf.notes() if (note.owner, note.type) == (b"Go", _NT_GO_BUILD_ID))
    go_ids = [note.content.rstrip(b"\0").decode("latin-1") for note in notes]
    return list(filter(None, [read_build_id(elf), *filter(GO_ID.fullmatch, go_ids[:1])]))


def is_slice(elf: ElfFile) -> bool:
    return any((note.owner, note.type) == (_OWN_NOTE, _NT_SLICE) for note in elf.notes())
