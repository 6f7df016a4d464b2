"""Corners of DWARF that our compilers never reach, and damage that must not pass for an answer."""

import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.dwarf.aranges import read_aranges
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.sections import DebugSections
from tests.support.tools import address_of, build_id, build_program, run, shell
from tests.symbolize.assembled import END, assemble


def sections(**contents):
    return DebugSections(False, **{name: MemorySource(data) for name, data in contents.items()})


def test_an_instruction_may_hold_several_operations(bench, tmp_path):
    # Special opcodes step the line by 1 and by 2 operations; then advance_pc and fixed_advance_pc.
    program = ".byte 1, 19, 19, 19, 19, 2, 4, 11, 9, 8, 0, 19, 19"
    path, identifier, code = assemble(tmp_path, [f"function f, 0; {END}"], program, (8, 3))
    bench.add(path)
    rows = re.findall(r"^a\.c +(\d+) +(0x\w+)", run("readelf", "-W", "-wL", path), re.MULTILINE)
    expected = {int(address, 16): int(line) for line, address in rows}
    assert [address - code for address in expected] == [0, 8, 16, 32, 40, 48]
    results = bench.symbolize(identifier, expected)["results"]
    assert [result["frames"][0]["line"] for result in results] == list(expected.values())


def test_a_package_whose_index_leads_to_another_unit_is_damaged(bench, tmp_path):
    program = build_program(tmp_path, "clang-19 -O2 -g -gsplit-dwarf")
    shell("llvm-dwp-19 -e prog -o prog.dwp", tmp_path)
    package = tmp_path / "prog.dwp"
    with package.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".debug_cu_index")
        [slots] = struct.unpack_from("<I", section.data(), 12)
        rows = struct.unpack_from(f"<{slots}I", section.data(), 16 + 8 * slots)
        file.seek(section["sh_offset"] + 16 + 8 * slots)
        file.write(struct.pack(f"<{slots}I", *(row and 3 - row for row in rows)))
    bench.add(program, package)
    [result] = bench.symbolize(build_id(program), [address_of(program, "leaf")])["results"]
    assert result["reasons"] == ["malformed"]
    assert result["frames"] == [{"function": "leaf", "inlined": False}]


@pytest.mark.parametrize(("version", "size", "segment"), [(3, 8, 0), (2, 8, 4), (2, 16, 0)])
def test_address_ranges_in_an_unknown_layout_do_not_list_their_unit(version, size, segment):
    def table(version, unit, size, segment):
        return struct.pack("<IHIBB4x4Q", 44, version, unit, size, segment, 0x1000, 16, 0, 0)

    listed = read_aranges(sections(aranges=table(version, 0, size, segment) + table(2, 99, 8, 0)))
    assert listed == {99: [(0x1000, 0x1010)]}


def test_a_unit_of_an_unknown_type_is_not_read_as_a_compile_unit():
    def unit(kind):
        info = struct.pack("<IHBBIB", 9, 5, kind, 8, 0, 1)
        return DebugInfo(sections(info=info, abbrev=bytes([1, 0x11, 0, 0, 0, 0]))).open_unit(0)

    assert unit(1).tag == 0x11
    with pytest.raises(MalformedError, match="unit type 0x80"):
        unit(0x80)
