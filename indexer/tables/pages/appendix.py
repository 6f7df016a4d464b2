"""Stores a file's page index in its blob, so that it goes wherever the blob goes."""

import contextlib
import tempfile

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.source import ByteSource
from indexer.dwarf.sections import SECTION_FIELDS
from indexer.elf.compression import Compressed, compression_of, debug_section
from indexer.elf.file import ElfFile
from indexer.store.blobs.protocol import StagedBlob
from indexer.store.blobs.seekable import add_appendix
from indexer.tables.pages.layout import WORTH_PAGING
from indexer.tables.pages.writer import PageWriter

_DWARF_SECTIONS = [
    f".debug_{name}{suffix}"
    for name in (*SECTION_FIELDS, "types", "loc", "loclists")
    for suffix in ("", ".dwo")
]
# Real DWARF stays far below this. A section above it is not inflated until a lookup needs it.
_MOST_EXPANSION = 64


def with_page_index(blob: StagedBlob, content: ByteSource, limits: Limits) -> StagedBlob:
    """Adds the index to the staged blob of an ELF file, if any of its sections gains from one.

    A section that is left out, such as a damaged one, is dealt with when a lookup reads it.
    """
    if blob.size * _MOST_EXPANSION < WORTH_PAGING:
        return blob
    if not (sections := _sections_to_index(ElfFile(content), limits)):
        return blob
    with tempfile.TemporaryFile(dir=blob.path.parent) as index, blob.path.open("r+b") as file:
        writer = PageWriter(index)
        for number, section in sections.items():
            writer.add_in_place(number, section)
        writer.finish()
        if index.tell():
            add_appendix(file, index)
    return blob._replace(stored_size=blob.path.stat().st_size)


def _sections_to_index(elf: ElfFile, limits: Limits) -> dict[int, Compressed]:
    found = {}
    for section in filter(None, (debug_section(elf, name) for name in _DWARF_SECTIONS)):
        with contextlib.suppress(MalformedError):
            if (compressed := compression_of(elf, section)) and not elf.relocations_of(section):
                most = min(limits.max_file_size, _MOST_EXPANSION * compressed.payload.size)
                if WORTH_PAGING <= compressed.size <= most:
                    found[section.number] = compressed
    return found
