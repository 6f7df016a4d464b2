"""A processor is data: the unwinder must work for one that it has never seen."""

import struct

import msgspec
import pytest

from indexer.arch import UNWINDABLE
from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames import CallFrameInfo, CodeSegment, IndexedSection
from symserver.process.model import MemoryMap, listed_mapping
from symserver.unwind import Unwinder
from tests.fuzz.targets._symbolizer import Inventor


@pytest.mark.parametrize("architecture", UNWINDABLE.values(), ids=UNWINDABLE)
def test_cores_and_perf_give_every_register_under_its_dwarf_name(architecture):
    names = set(architecture.registers.values())
    assert names == set(architecture.perf_registers.values())
    assert names <= set(architecture.core_registers)
    for number, name in architecture.registers.items():
        assert architecture.register_name(number) == name or name == "pc"  # pyelftools lacks it


def test_a_link_register_with_a_number_above_63(monkeypatch):
    """These are ppc64's numbers. In a mask of 64 bits, register 65 would stand for register 1."""
    registers = {1: "r1", 31: "r31", 65: "lr", 66: "nip"}
    numbers = {"sp": 1, "frame_pointer": 31, "link_register": 65, "pc": 66}
    ppc64 = msgspec.structs.replace(
        UNWINDABLE["aarch64"], machine=21, registers=registers, **numbers
    )
    monkeypatch.setitem(UNWINDABLE, "ppc64", ppc64)
    cie = struct.pack("<IIBx", 12, 0xFFFFFFFF, 1) + bytes.fromhex("04 78 41 0c0100")
    # From 0x180 on, a frame takes 32 bytes and has saved its link register 8 below the CFA.
    rules = bytes.fromhex("0260 0e20 054101")
    fde = struct.pack("<IIQQ", 20 + len(rules), 0, 0, 0x1000) + rules
    section = IndexedSection(None, cie + fde, call_frames.encode_index([(0, len(cie))]))
    code = [CodeSegment(0, 0, 0x1000)]
    info = CallFrameInfo(machine=21, has_executable=True, segments=code, sections=[section])
    unwinder = Unwinder(Inventor(call_frames.encode(info)))
    space = unwinder.address_space(MemoryMap([listed_mapping(0, 0x1000, 0, "ab", "app")]))
    memory = struct.pack("<24xQ24xQ", 0x300, 0x120)
    stack = unwinder.unwind(space, "ppc64", {"nip": 0x100, "r1": 0x80, "lr": 0x200}, memory, 0x80)
    # The frame at 0x120 has made a call without saving its link register, so its caller is lost.
    assert (stack.addresses, stack.stopped) == ([0x100, 0x200, 0x300, 0x120], "missing_register")
