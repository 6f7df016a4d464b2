"""Cores and call frame information that no compiler or kernel at hand produces."""

import struct
import tracemalloc

import pytest

from indexer.base.errors import LimitError
from indexer.base.source import MemorySource
from indexer.dwarf.cfi.entries import FrameSection
from indexer.dwarf.cfi.rows import row_and_span
from indexer.elf.dumps.core import Core
from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames import CallFrameInfo, CodeSegment, IndexedSection
from symserver.cores.modules import CoreModules
from symserver.local_files.recorded_files import RecordedFiles
from symserver.process.model import MemoryMap, listed_mapping
from symserver.unwind import Unwinder
from tests.fuzz.targets._symbolizer import Inventor
from tests.support.product import symserver
from tests.unwind.made_cores import MadeCore


def unwind_aarch64(instructions, return_address):
    """From 0x100, in one function that covers everything."""
    cie = struct.pack("<IIBx", 12, 0xFFFFFFFF, 1) + bytes.fromhex("04 78 1e 0c1f00")
    fde = struct.pack("<IIQQ", 20 + len(instructions), 0, 0, 0x1000) + instructions
    section = IndexedSection(None, cie + fde, call_frames.encode_index([(0, len(cie))]))
    code = [CodeSegment(0, 0, 0x1000)]
    info = CallFrameInfo(machine=183, has_executable=True, segments=code, sections=[section])
    unwinder = Unwinder(Inventor(call_frames.encode(info)))
    space = unwinder.address_space(MemoryMap([listed_mapping(0, 0x1000, 0, "ab", "app")]))
    registers = {"pc": 0x100, "sp": 0x8000, "x30": return_address}
    return unwinder.unwind(space, "aarch64", registers, bytes(4096), 0x8000)


def test_only_the_innermost_frame_can_have_its_return_address_in_the_link_register():
    stack = unwind_aarch64(b"\x0e\x10", 0x200)  # DW_CFA_def_cfa_offset 16
    assert (stack.addresses, stack.stopped) == ([0x100, 0x200], "missing_register")


@pytest.mark.parametrize("negate_ra_state", [b"\x2d", b"\x2c"])  # the second is "with pc"
def test_both_ways_of_signing_a_return_address(negate_ra_state):
    assert unwind_aarch64(negate_ra_state, 0x5A << 48 | 0x200).addresses == [0x100, 0x200]


def test_a_row_is_reused_only_where_the_same_instructions_run():
    def at(location):  # DW_CFA_set_loc
        return b"\x01" + struct.pack("<Q", location)

    # The CFA's offset becomes 16 at 4 and 24 at 20. It is then set to 32 at 8, which is out of
    # order and so counts from 20 on, and to 40 at 28. A last advance has no rule after it.
    instructions = b"\x41\x0e\x10" + at(20) + b"\x0e\x18" + at(8) + b"\x0e\x20\x45\x0e\x28\x42"
    cie = struct.pack("<IIBx", 12, 0xFFFFFFFF, 1) + bytes.fromhex("04 78 1e 0c1f00")
    fde = struct.pack("<IIQQ", 20 + len(instructions), 0, 0, 48) + instructions
    section = FrameSection(cie + fde, None, 8)
    offsets = [0] * 4 + [16] * 16 + [32] * 8 + [40] * 20
    for address, offset in enumerate(offsets):
        row, span = row_and_span(section, section.fde_at(len(cie)), address, 31)
        assert row.cfa_offset == offset
        assert address in span and len(span) >= 4
        assert {offsets[each] for each in span} == {offset}


def test_cies_that_lie_within_each_other_are_not_each_copied():
    count, size = 2000, 1 << 18
    cies = b"".join(
        struct.pack("<IIBx6s", size - 16 * number - 4, 0xFFFFFFFF, 1, b"\1\x78\x10")
        for number in range(count)
    )
    fdes = b"".join(struct.pack("<IIQQ", 20, 16 * number, number, 1) for number in range(count))
    section = FrameSection(cies.ljust(size, b"\0") + fdes, None, 8)
    tracemalloc.start()
    try:
        assert [fde.start for _, fde in section.scan()] == list(range(count))
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_a_core_with_more_segments_than_its_header_can_count():
    core = MadeCore("x86_64", has_extended_count=True)
    core.thread(0, 0)
    core.files([(0x1000, 0x3000, 0, b"/app")])
    for page in range(1, 66_001):
        core.load(page << 12, 4096, b"")
    regions = CoreModules(Core(MemorySource(core.content())), RecordedFiles()).memory_map.mappings
    assert [region.path for region in regions] == ["/app", *[""] * 65_998]
    with pytest.raises(LimitError, match="mappings"):
        Core(MemorySource(core.content(claimed_segments=1 << 31)))


def test_names_in_a_core_cannot_steer_the_terminal(data, tmp_path):
    core = MadeCore("x86_64")
    core.thread(0x1000, 0)
    core.process(b"app\x1b[2J", 0)
    core.files([(0x1000, 0x2000, 0, b"/a\x1b]0;\n\xff")])
    done = symserver("backtrace", "--data", data, "-", input=core.content())
    assert "Process 7: app\\x1b[2J\n" in done.stdout
    for output in (done.stdout, done.stderr):
        assert r"/a\x1b]0;\x0a\xff" in output and "\x1b" not in output
