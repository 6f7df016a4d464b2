"""MiniDebugInfo: an ELF file of symbols, compressed with xz into a section of a stripped file."""

import lzma

from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.elf.file import SHT_SYMTAB, ElfFile
from indexer.elf.symbols import Symbol, read_symbols

SECTION = ".gnu_debugdata"
# The MiniDebugInfo of a web browser inflates to about half of this.
_LARGEST_CONTENT = 256 << 20
# The strongest preset of xz needs 65 MiB.
_DECODER_MEMORY = 128 << 20


def read_mini_symbols(elf: ElfFile) -> list[Symbol]:
    """Reads the embedded file's symbols, which are the functions that `.dynsym` leaves out."""
    section = elf.section(SECTION)
    if section is None:
        return []
    decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ, _DECODER_MEMORY)
    try:
        content = decoder.decompress(elf.read_section(section), _LARGEST_CONTENT)
        if len(content) == _LARGEST_CONTENT:
            raise MalformedError(f"it inflates to {_LARGEST_CONTENT >> 20} MiB or more")
        if not decoder.eof:
            raise MalformedError("it is cut short")
        inner = ElfFile(MemorySource(content))
        table = inner.section_of_type(SHT_SYMTAB)
        if table is None:
            raise MalformedError("it has no symbol table")
        return read_symbols(inner, table)
    except (lzma.LZMAError, MalformedError) as error:
        raise MalformedError(f"{SECTION} cannot be read: {error}") from error
