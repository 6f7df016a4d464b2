"""ELF files and Go tables that no linker writes, and forms that we must not misread."""

import struct

import pytest

from indexer.base.errors import LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.elf.pclntab import open_pclntab
from indexer.ingest.examine import examine_elf
from indexer.tables.debug_file import DebugFile
from indexer.tables.demangle import Namer
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.resolvers.elf_symbols import add_elf_symbols
from indexer.tables.resolvers.go import GoFrameBuilder, go_symbols
from indexer.tables.symbol_builder import SymbolList
from tests.packages.go_table import GoFunction, program_of
from tests.packages.handmade import Section, build_id_note, elf_of, symbol
from tests.support import tools

CODE = Section(".text", bytes(100_000), flags=6)
NOTE = build_id_note(b"some id")


def opened(data):
    return ElfFile(MemorySource(data))


def gather_symbols(elf, executable):
    add_elf_symbols(found := SymbolList(), elf, executable)
    return found


def test_sections_that_share_their_bytes():
    elf = opened(elf_of(CODE, NOTE, *[CODE._replace(content=1)] * 1000))
    with pytest.raises(MalformedError, match="sections overlap"):
        examine_elf(elf, Limits())


def test_notes_that_share_their_bytes():
    note = build_id_note(bytes(100_000))
    with pytest.raises(MalformedError, match="notes overlap"):
        list(opened(elf_of(note, *[note._replace(content=1)] * 1000)).notes())


@pytest.mark.parametrize(("length", "count"), [(1000, 1000), (100_000, 0)])
def test_symbols_that_share_a_name(length, count):
    names = Section(".strtab", b"\0" + b"n" * length + b"\0", 3)
    elf = opened(elf_of(CODE, names, Section(".symtab", symbol(1) * 1000, 2, link=2)))
    found = gather_symbols(elf, elf)
    assert (len(found.symbols), "overlap" in found.error) == (count, not count)


def test_wide_section_numbers_are_those_of_the_table_that_they_link_to():
    elf = elf_of(
        CODE,
        Section(".strtab", b"\0f\0", 3),
        Section(".dynsym_shndx", struct.pack("<I", 0), 18, link=6),
        Section(".symtab_shndx", struct.pack("<I", 1), 18, link=5),
        Section(".symtab", symbol(1, 0xFFFF), 2, link=2),
    )
    assert [found[0] for found in gather_symbols(opened(elf), None).symbols] == [b"f"]


def test_an_id_of_a_supplement_that_no_file_can_have():
    elf = opened(elf_of(NOTE, Section(".gnu_debugaltlink", b"name\0" + b"x" * 10_000)))
    with pytest.raises(MalformedError, match="longer than 128"):
        examine_elf(elf, Limits())


def test_compressed_symbols_and_compact_relocations_are_not_misread(tmp_path):
    tools.write_files(tmp_path, tools.SOURCES)
    tools.shell(
        """clang-19 -g -c -Wa,--crel,--allow-experimental-crel a.c -o crel.o
        gcc -c a.c && eu-elfcompress --force -n .symtab a.o""",
        tmp_path,
    )
    found = gather_symbols(opened((tmp_path / "a.o").read_bytes()), None)
    assert (found.symbols, ".symtab is compressed" in found.error) == ([], True)
    file = DebugFile(opened((tmp_path / "crel.o").read_bytes()), Limits())
    with pytest.raises(MalformedError, match="CREL"):
        file.sections.info.read(0, 1)


def nested(depth, outermost_caller):
    """Call n is at offset n, and is inlined into call n + 1."""
    inlined = [(n + 1, n) for n in range(depth)] + [(depth + 1, -1)]
    calls = [(b"f", n + 1) for n in range(depth - 1)] + [(b"f", outermost_caller)]
    function = GoFunction(b"main", [(depth + 1, b"a.go")], [(depth + 1, 1)], inlined, calls)
    return open_pclntab(opened(program_of([function])))


def test_go_calls_may_be_as_deep_as_the_setting():
    table = nested(1500, 1500)
    GoFrameBuilder(FrameWriter(), table, Namer(), 1500).add_unit(0)
    with pytest.raises(LimitError, match="max_inline_depth"):
        GoFrameBuilder(FrameWriter(), table, Namer(), 1499).add_unit(0)
    with pytest.raises(MalformedError, match="circle"):
        GoFrameBuilder(FrameWriter(), nested(3, 0), Namer(), 1024).add_unit(0)


def test_go_functions_that_share_a_name():
    function = GoFunction(b"n" * 50_000, [(1, b"a.go")], [(1, 1)], [], [])
    with pytest.raises(MalformedError, match="overlap"):
        list(go_symbols(open_pclntab(opened(program_of([function] * 300)))))
