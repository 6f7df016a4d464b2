"""The facts that the catalog keeps about a stored file, and how to read them from an ELF file."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from enum import IntEnum, StrEnum

import msgspec
from isal import isal_zlib
from msgspec.structs import force_setattr

from indexer.base.errors import MalformedError
from indexer.base.text import to_text
from indexer.elf import mini_debug_info
from indexer.elf.compression import debug_section
from indexer.elf.content_id import is_content_id
from indexer.elf.dynamic import DT_STRTAB, count_dynamic_symbols, read_entries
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

# Raise this when examining a file yields a new or corrected fact. Files that an earlier version
# examined are then examined again in the background. Version 2 added the names of libraries, and
# version 3 content ids.
FACTS_VERSION = 3
LONGEST_BUILD_ID = 128  # bytes

NT_GNU_BUILD_ID = 3
_DT_NEEDED, _DT_SONAME = 1, 14
# These keep a damaged dynamic section from making a huge row in the catalog.
_MOST_DYNAMIC_ENTRIES, _LONGEST_LIBRARY_NAME = 1024, 512


class FileFormat(StrEnum):
    ELF = "elf"
    KALLSYMS = "kallsyms"


class SymbolLevel(IntEnum):
    NONE = 0
    DYNAMIC = 1
    MINI = 2  # the dynamic symbols, and MiniDebugInfo for the other functions
    FULL = 3


class FileFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """The catalog stores these as JSON. A row that lacks a field is read with its default."""

    # The content id stands in for a missing build-id. It is None for a dwz or DWO file that is
    # found only by its aliases.
    build_id: str | None
    format: FileFormat = FileFormat.ELF
    version: int = 1  # the FACTS_VERSION of the code that examined the file
    machine: int | None = None  # ELF's number for the processor, if the format states one
    # Whether the file can be served in these two roles of the debuginfod protocol.
    is_executable: bool = False
    is_debuginfo: bool = False
    has_dwarf: bool = False
    symbol_level: int = int(SymbolLevel.NONE)
    symbol_count: int = 0
    # All files of one build have the same hashes. A hash is "" if the file lacks what it covers.
    layout_hash: str = ""
    code_hash: str = ""
    aliases: tuple[str, ...] = ()  # other keys under which the file is found
    needs: tuple[str, ...] = ()  # the keys of the dwz and DWO files that its DWARF refers to
    embedded_tables: tuple[str, ...] = ()  # tables of functions besides DWARF, such as "go"
    soname: str | None = None
    needed_libraries: tuple[str, ...] = ()  # from DT_NEEDED, in the order of loading
    content_id: str | None = None  # of a program or library, whether or not it has a build-id
    # Only a file with no build-id has these three. The first two are keys from `debug_link.py`.
    links_to: str | None = None
    linked_as: str | None = None
    code_mappings: tuple[tuple[int, int], ...] = ()
    # Version 1 had these flags in place of `format` and `embedded_tables`.
    _is_kallsyms: bool = msgspec.field(default=False, name="is_kallsyms")
    _has_go_code: bool = msgspec.field(default=False, name="has_go_code")

    def __post_init__(self) -> None:
        if self._is_kallsyms:
            force_setattr(self, "format", FileFormat.KALLSYMS)
            force_setattr(self, "machine", None)
        if self._has_go_code and not self.embedded_tables:
            force_setattr(self, "embedded_tables", ("go",))

    @property
    def lacks_build_id(self) -> bool:
        return is_content_id(self.build_id or "")

    @property
    def other_keys(self) -> tuple[str, ...]:
        """All that the file is found by, besides `build_id`."""
        keys = *self.aliases, self.content_id, self.linked_as
        return tuple(key for key in keys if key and key != self.build_id)

    @property
    def needed_keys(self) -> tuple[str, ...]:
        """The keys of all the files that it refers to, which must be kept as long as it is."""
        return (*self.needs, self.links_to) if self.links_to else self.needs


def read_build_id(elf: ElfFile) -> str | None:
    for note in elf.notes():
        if (note.owner, note.type) == (b"GNU", NT_GNU_BUILD_ID) and note.content:
            if len(note.content) > LONGEST_BUILD_ID:
                raise MalformedError(f"the build-id is longer than {LONGEST_BUILD_ID} bytes")
            if not any(note.content):  # a linker fills the id in as its last step
                raise MalformedError("the build-id is all zeros: the link did not finish")
            return note.content.hex()
    return None


def read_facts(elf: ElfFile) -> FileFacts:
    level, symbol_count = _symbols(elf)
    is_executable = has_code(elf)
    has_debug_sections = any(
        section.has_content
        and section.name.startswith((".debug_", ".zdebug_"))
        # rustc's loadable .debug_gdb_scripts survives stripping.
        and not section.flags & SHF_ALLOC
        for section in elf.sections
    )
    soname, needed_libraries = library_names(elf) if is_executable else (None, ())
    return FileFacts(
        build_id=read_build_id(elf),
        version=FACTS_VERSION,
        machine=elf.machine,
        is_executable=is_executable,
        is_debuginfo=has_debug_sections or (level == SymbolLevel.FULL and not is_executable),
        has_dwarf=debug_section(elf, ".debug_info") is not None,
        symbol_level=int(level),
        symbol_count=symbol_count,
        layout_hash=_layout_hash(elf),
        code_hash=_code_hash(elf) if is_executable else "",
        soname=soname,
        needed_libraries=needed_libraries,
    )


def library_names(elf: ElfFile) -> tuple[str | None, tuple[str, ...]]:
    """Returns the SONAME and the DT_NEEDED names, or neither if the dynamic section is damaged."""
    values: dict[int, list[int]] = defaultdict(list)

    def name_at(offset: int) -> str:
        rest = elf.loaded_at(values[DT_STRTAB][0] + offset)
        return to_text(rest.read(0, min(rest.size, _LONGEST_LIBRARY_NAME)).partition(b"\0")[0])

    with suppress(MalformedError):
        for tag, value in read_entries(elf, _MOST_DYNAMIC_ENTRIES):
            values[tag].append(value)
        if values[DT_STRTAB]:
            soname = next(map(name_at, values[_DT_SONAME]), None)
            return soname, tuple(map(name_at, values[_DT_NEEDED]))
    return None, ()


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


def has_code(elf: ElfFile) -> bool:
    if not elf.sections:
        return any(segment.type == PT_LOAD and segment.file_size for segment in elf.segments)
    loaded = [s for s in elf.sections if s.flags & SHF_ALLOC and s.size and s.type != SHT_NOTE]
    # Some debug files keep the content of a data section, so only code counts if there is any.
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
