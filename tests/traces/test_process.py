"""The model of a process, and what its readers hand to identification."""

import random

from symserver.process.identification import BuildFinder
from symserver.process.model import MemoryMap, Observation, listed_mapping
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import TraceOptions
from tests.fuzz.targets._symbolizer import Inventor


class RecordingFinder(BuildFinder):
    def __init__(self, symbolizer):
        super().__init__(symbolizer, {}, may_open_files=False)
        self.asked = []

    def identify(self, module, evidence):
        self.asked.append((module.path, list(evidence)))
        return super().identify(module, evidence)


def test_a_later_mapping_hides_only_what_it_covers():
    chance = random.Random(1)
    for _ in range(100):
        memory_map, expected = MemoryMap(), {}
        for number in range(8):
            start, size, offset = (chance.randrange(limit) for limit in (40, 20, 1000))
            added = listed_mapping(start, start + size, offset, None, f"/{number}")
            memory_map = memory_map.overlaid([added])
            expected |= {start + step: (added.path, offset + step) for step in range(size)}
        found = {at: mapping for at in range(61) if (mapping := memory_map.find(at))}
        assert {at: (each.path, each.file_offset(at)) for at, each in found.items()} == expected


def test_each_report_has_its_own_evidence_for_each_module():
    text = """[ cut here ]
        RIP: 0010:read_map+0x4/0x20 [xfs]
         vfs_read+0x9/0x30
         get_map+0x8/0x10 [xfs]
        [ cut here ]
         get_map+0xc/0x18 [xfs]
    """
    finder = RecordingFinder(Inventor())
    Rewriter(Inventor(), finder, [], TraceOptions()).rewrite(split_lines(text))
    interrupted = Observation("virtual", 0x4, False, "read_map", 0x20)
    assert finder.asked == [
        ("xfs", [interrupted, Observation("virtual", 0x8, True, "get_map", 0x10)]),
        ("vmlinux", [Observation("virtual", 0x9, True, "vfs_read", 0x30)]),
        ("xfs", [Observation("virtual", 0xC, True, "get_map", 0x18)]),
    ]
