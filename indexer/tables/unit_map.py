"""Which unit of `.debug_info` answers for which addresses.

Every unit's root entry is read. `.debug_aranges` alone would be quicker, but clang omits it, so it
is often absent or partial, and nothing in it says so.
"""

from collections import defaultdict
from functools import cached_property

from indexer.base.arrays import Vector
from indexer.base.errors import MalformedError
from indexer.base.source import Bytes
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.aranges import read_aranges
from indexer.dwarf.info import DebugInfo, unit_offsets
from indexer.dwarf.lines import LineTable
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit
from indexer.tables.pack import pack, unpack

# The whole table is built in shards, one for the units that start in each stretch of this many
# bytes. That spreads the work over the cores and bounds a worker's memory.
SHARD_SIZE = 32 << 20

Range = tuple[int, int]


class UnitMap:
    """Units count from 1, in the order of the file."""

    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        # `problem` is the first reason why some unit's addresses are unknown, or "".
        (self._info_size, self.problem), columns = unpack(data, tuple[int, str])
        self.offsets = columns["offsets"].buffer.cast("Q")
        self.spans = SpanMap(columns["span_starts"], columns["span_units"])

    def __len__(self) -> int:
        return len(self.offsets)

    def offset(self, unit: int) -> int:
        return self.offsets[unit - 1]

    def unit_size(self, unit: int) -> int:
        end = self.offsets[unit] if unit < len(self.offsets) else self._info_size
        return end - self.offsets[unit - 1]

    def shard_of(self, unit: int) -> int:
        return self.offsets[unit - 1] // SHARD_SIZE

    @cached_property
    def shards(self) -> dict[int, list[int]]:
        """The units that have code, by shard."""
        shards = defaultdict(list)
        for unit in sorted(self.ranges):
            shards[self.shard_of(unit)].append(unit)
        return dict(shards)

    @cached_property
    def ranges(self) -> dict[int, list[Range]]:
        """The addresses that each unit answers for, in order."""
        starts = self.spans.starts.buffer.cast("Q")
        ranges = defaultdict(list)
        for position, unit in enumerate(self.spans.owners.buffer.cast("I")):
            if unit:
                ranges[unit].append((starts[position], starts[position + 1]))
        return dict(ranges)


def build_unit_map(sections: DebugSections, code: SpanMap) -> bytes:
    problems: list[str] = []
    offsets: list[int] = []
    stated: list[tuple[int, int, int]] = []
    inferred: list[tuple[int, int, int]] = []
    info = DebugInfo(sections, offsets)
    try:
        aranges = read_aranges(sections)
        for number, offset in enumerate(unit_offsets(sections), 1):
            offsets.append(offset)
            listed = [pair for pair in aranges.get(offset, ()) if code.find(pair[0])]
            stated += [(*pair, number) for pair in listed]
            try:
                unit = info.open_unit(offset)
                if unit.ranges.kind or unit.high_pc.kind:
                    stated += [(*pair, number) for pair in _root_ranges(unit, code)]
                elif not listed:
                    inferred += [(*pair, number) for pair in _line_ranges(unit, code)]
            except MalformedError as error:
                problems.append(str(error))
    except MalformedError as error:
        problems.append(str(error))
    # Several units claim an inline C++ function. The linker kept the first one's copy.
    claims = SpanBuilder()
    for claim in reversed(stated + inferred):
        claims.add(*claim)
    spans = claims.build()
    columns = {
        "offsets": Vector(offsets).freeze(8),
        "span_starts": spans.starts,
        "span_units": spans.owners,
    }
    return pack((sections.info.size, problems[0] if problems else ""), columns)


def _root_ranges(unit: Unit, code: SpanMap) -> list[Range]:
    found = Ranges(unit, code).of(unit.low_pc, unit.high_pc, unit.ranges)
    return [(found[at], found[at + 1]) for at in range(0, len(found), 2)]


def _line_ranges(unit: Unit, code: SpanMap) -> list[Range]:
    """For a unit that states no addresses of its own, as some assemblers' do not."""
    if unit.tag not in (dw.TAG_COMPILE_UNIT, dw.TAG_SKELETON_UNIT):
        return []
    lines = LineTable(code)
    lines.read(unit)
    sequences = lines.sequences
    return [
        (lines.addresses[sequences[at]], sequences[at + 2]) for at in range(0, len(sequences), 3)
    ]
