"""Our ELF readers and constants agree with pyelftools, in both classes and both byte orders."""

import io
import re
from pathlib import Path

import pytest
from elftools.dwarf import constants as their_constants
from elftools.dwarf.dwarf_expr import DW_OP_opcode2name
from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_TAG
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_E_MACHINE, ENUM_P_TYPE_BASE, ENUM_SH_TYPE_BASE

from indexer.arch import ARCHITECTURES
from indexer.arch.relocations import SET, rules_by_number
from indexer.base.source import MemorySource
from indexer.dwarf import constants
from indexer.dwarf.arithmetic import OPERAND_COUNTS
from indexer.dwarf.cfi import instructions
from indexer.dwarf.cfi.expressions import OPERATION_NAMES
from indexer.elf.compression import compression_of
from indexer.elf.dynamic import count_dynamic_symbols, read_dynamic_symbols
from indexer.elf.file import ElfFile
from indexer.elf.symbols import read_symbols
from symserver.artifacts.build_description import COMMON_MACHINES
from tests.support.tools import SOURCES, run, write_files

_TARGETS = ("x86_64", "i386", "aarch64", "armv7", "powerpc", "powerpc64", "riscv64", "s390x")


@pytest.fixture(scope="module", params=("libc", *_TARGETS))
def readers(request, tmp_path_factory):
    if request.param == "libc":
        path = Path(run("gcc", "-print-file-name=libc.so.6").strip())
    else:
        path = write_files(tmp_path_factory.mktemp("library"), SOURCES) / "library.so"
        style = "sysv" if request.param in ("i386", "powerpc") else "gnu"
        run(
            *("clang-19", f"--target={request.param}-linux-gnu", "-O1", "-g", "-gz", "-fPIC"),
            *("-shared", "-nostdlib", "-fuse-ld=lld", f"-Wl,--build-id,--hash-style={style}"),
            *("a.c", "m.c", "-o", path),
            cwd=path.parent,
        )
    content = path.read_bytes()
    return ElfFile(MemorySource(content)), ELFFile(io.BytesIO(content))


def test_headers(readers):
    ours, theirs = readers
    assert (8 * ours.word_size, not ours.big_endian) == (theirs.elfclass, theirs.little_endian)
    assert (ours.machine, ours.entry) == (ENUM_E_MACHINE[theirs["e_machine"]], theirs["e_entry"])
    for section, other in zip(ours.sections, theirs.iter_sections(), strict=True):
        fields = ("flags", "addr", "offset", "size", "link", "info", "addralign")
        assert (section.name, *section[3:]) == (other.name, *(other[f"sh_{f}"] for f in fields))
        assert section.type == ENUM_SH_TYPE_BASE.get(other["sh_type"], section.type)
    for segment, other in zip(ours.segments, theirs.iter_segments(), strict=True):
        fields = ("flags", "offset", "vaddr", "filesz", "memsz", "align")
        assert segment[1:] == tuple(other[f"p_{field}"] for field in fields)
        assert segment.type == ENUM_P_TYPE_BASE.get(other["p_type"], segment.type)


def test_notes_and_contents(readers):
    ours, theirs = readers
    notes = [note for section in theirs.iter_sections("SHT_NOTE") for note in section.iter_notes()]
    assert notes
    expected = [(note["n_name"].encode(), note["n_descdata"]) for note in notes]
    assert [(note.owner, note.content) for note in ours.notes()] == expected
    for section in (section for section in ours.sections if section.has_content):
        compressed = compression_of(ours, section)
        content = b"".join(compressed.inflate()) if compressed else ours.read_section(section)
        assert content == theirs.get_section(section.number).data()


def test_symbols_by_their_section_and_by_the_dynamic_segment(readers):
    ours, theirs = readers
    table = theirs.get_section_by_name(".dynsym")
    expected = [
        (symbol.name.encode(), symbol["st_value"], symbol["st_size"])
        for symbol in table.iter_symbols()
        if symbol.name and isinstance(symbol["st_shndx"], int)
        if symbol["st_info"]["type"] != "STT_TLS"
    ]
    assert len(expected) >= 3
    assert [symbol[:3] for symbol in read_symbols(ours, ours.section(".dynsym"))] == expected
    assert [symbol[:3] for symbol in read_dynamic_symbols(ours)] == expected
    assert count_dynamic_symbols(ours) == table.num_symbols()


def test_pyelftools_knows_every_relocation_that_a_processor_names():
    for architecture in ARCHITECTURES:
        if architecture.debug_relocations:
            rules = rules_by_number(architecture)
            assert len(rules) == len(architecture.debug_relocations) + 1  # with R_*_NONE
            assert (SET, 4) in rules.values()


def test_dwarf_constants():
    # pyelftools lacks Go's own attributes, so those come from Go's source.
    in_go = Path(run("go", "env", "GOROOT").strip(), "src/cmd/internal/dwarf/dwarf.go").read_text()
    gos = {name: int(value, 16) for name, value in re.findall(r"(DW_AT_go_\w+) += (0x\w+)", in_go)}
    tables = ENUM_DW_TAG | ENUM_DW_AT | vars(their_constants) | gos
    theirs = {name.removeprefix("DW_").upper(): value for name, value in tables.items()}
    ours = {n: v for n, v in vars(constants).items() if n.isupper() and isinstance(v, int)}
    # pyelftools shortens the standard's word "parameter" in the names of two tags.
    assert {n: theirs.get(n, theirs.get(n.removesuffix("ETER"))) for n in ours} == ours


def test_names_of_common_machines():
    assert {
        ENUM_E_MACHINE[f"EM_{n.upper()}"]: n for n in COMMON_MACHINES.values()
    } == COMMON_MACHINES


def test_operations_in_call_frame_rules():
    ours = {opcode: f"DW_OP_{name}" for opcode, name in OPERATION_NAMES.items()}
    assert ours == {opcode: DW_OP_opcode2name[opcode] for opcode in ours}
    assert OPERAND_COUNTS.keys() <= set(OPERATION_NAMES.values())


def test_call_frame_instructions():
    theirs = {name.upper(): code for name, code in their_constants.DW_CFA.__members__.items()}
    ours = {name: code for name, code in vars(instructions).items() if name.isupper()}
    assert {name: ours[name] for name in ours.keys() - theirs.keys()} == {
        "AARCH64_SET_RA_STATE": 0x2B,
        "AARCH64_NEGATE_RA_STATE_WITH_PC": 0x2C,
        "GNU_NEGATIVE_OFFSET_EXTENDED": 0x2F,
    }
    assert all(theirs.get(name, code) == code for name, code in ours.items())
