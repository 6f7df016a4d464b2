"""What a file is and what it can answer: the facts that the catalog keeps about it."""

import hashlib
from contextlib import suppress
from enum import IntEnum

import msgspec
from isal import isal_zlib

from indexer.base.errors import MalformedError
from indexer.elf import mini_debug_info
from indexer.elf.compression import debug_section
from indexer.elf.dynamic import count_dynamic_symbols
from indexer.elf.file import (
    PT_LOAD,
    SHF_ALLOC,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_SYMTAB,
    ElfFile,
)
from indexer.elf.layout import code_areas

_NT_GNU_BUILD_ID = 3
LONGEST_BUILD_ID = 128  # bytes


class SymbolLevel(IntEnum):
    NONE = 0
    DYNAMIC = 1
    MINI = 2  # the dynamic ones, and MiniDebugInfo for the other functions
    FULL = 3


class FileFacts(msgspec.Struct, frozen=True):
    build_id: str | None  # None for a companion that only its aliases name
    machine: int
    # The roles of the debuginfod protocol.
    is_executable: bool
    is_debuginfo: bool
    has_dwarf: bool
    symbol_level: int
    symbol_count: int
    # Files of one build agree on these. "" where a file cannot tell.
    layout_hash: str
    code_hash: str
    aliases: tuple[str, ...] = ()  # other keys that lead to this file
    needs: tuple[str, ...] = ()  # the keys of its companions
    has_go_code: bool = False
    is_kallsyms: bool = False  # the one kind of stored file that is not ELF


def read_build_id(elf: ElfFile) -> str | None:
    for note in elf.notes():
        if (note.owner, note.type) == (b"GNU", _NT_GNU_BUILD_ID) and note.content:
            if len(note.content) > LONGEST_BUILD_ID:
                raise MalformedError(f"the build-id is longer than {LONGEST_BUILD_ID} bytes")
            if not any(note.content):  # linkers write the id last
                raise MalformedError("the build-id is all zeros: the link did not finish")
            return note.content.hex()
    return None


def read_facts(elf: ElfFile) -> FileFacts:
    level, symbol_count = _symbols(elf)
    is_executable = _is_executable(elf)
    has_debug_sections = any(
        section.has_content
        and section.name.startswith((".debug_", ".zdebug_"))
        # rustc's loadable .debug_gdb_scripts survives stripping.
        and not section.flags & SHF_ALLOC
        for section in elf.sections
    )
    return FileFacts(
        build_id=read_build_id(elf),
        machine=elf.machine,
        is_executable=is_executable,
        is_debuginfo=has_debug_sections or (level == SymbolLevel.FULL and not is_executable),
        has_dwarf=debug_section(elf, ".debug_info") is not None,
        symbol_level=int(level),
        symbol_count=symbol_count,
        layout_hash=_layout_hash(elf),
        code_hash=_code_hash(elf) if is_executable else "",
    )


def _symbols(elf: ElfFile) -> tuple[SymbolLevel, int]:
    entry_size = 24 if elf.is_64 else 16
    if table := elf.section_of_type(SHT_SYMTAB):
        return SymbolLevel.FULL, table.size // entry_size
    count = 0
    if table := elf.section_of_type(SHT_DYNSYM):
        count = table.size // entry_size
    elif not elf.sections:
        with suppress(MalformedError):  # the file can still be served
            count = count_dynamic_symbols(elf)
    if elf.section(mini_debug_info.SECTION):
        return SymbolLevel.MINI, count
    return SymbolLevel.DYNAMIC if count else SymbolLevel.NONE, count


def _is_executable(elf: ElfFile) -> bool:
    if not elf.sections:
        return any(segment.type == PT_LOAD and segment.file_size for segment in elf.segments)
    loaded = [s for s in elf.sections if s.flags & SHF_ALLOC and s.size and s.type != SHT_NOTE]
    # Code decides where there is any: some debug files keep the content of a data section.
    return any(s.type != SHT_NOBITS for s in [s for s in loaded if s.is_code] or loaded)


def _layout_hash(elf: ElfFile) -> str:
    if not elf.sections:
        return ""
    shape = [elf.machine, sorted((area.address, area.size) for area in code_areas(elf))]
    return hashlib.sha256(msgspec.json.encode(shape)).hexdigest()[:16]


def _code_hash(elf: ElfFile) -> str:
    if not elf.sections:
        return ""
    checksum = 0
    for section in elf.sections:
        if section.is_code and section.has_content:
            for chunk in elf.stored(section).stream(0, section.size):
                checksum = isal_zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"
