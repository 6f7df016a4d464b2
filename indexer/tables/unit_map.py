"""Which unit answers for which addresses."""

from collections import defaultdict
from functools import cached_property

from indexer.base.source import Bytes
from indexer.base.spans import SpanMap
from indexer.tables.pack import unpack

# The whole table is built in shards, one for the units that start in each stretch of this many
# bytes. That spreads the work over the cores and bounds a worker's memory.
SHARD_SIZE = 20 << 20
# The bytes of DWARF that take about as long to decode.
_GO_UNIT_COST = 256 * 1024

Range = tuple[int, int]


class UnitMap:
    """Units count from 1: those of `.debug_info` in order, then any of Go's pclntab."""

    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        # `error` is the first reason why some unit's addresses are unknown, or "".
        facts, columns = unpack(data, tuple[int, int, str])
        self._info_size, self._last_unit, self.error = facts
        self.offsets = columns["offsets"].buffer.cast("Q")
        self.spans = SpanMap(columns["span_starts"], columns["span_units"])

    def __len__(self) -> int:
        return max(len(self.offsets), self._last_unit)

    def go_unit(self, unit: int) -> int | None:
        """Its number in the pclntab, from 0. None for a DWARF unit."""
        return unit - 1 - len(self.offsets) if unit > len(self.offsets) else None

    def offset(self, unit: int) -> int:
        return self.offsets[unit - 1]

    def unit_size(self, unit: int) -> int:
        if unit > len(self.offsets):
            return _GO_UNIT_COST
        end = self.offsets[unit] if unit < len(self.offsets) else self._info_size
        return end - self.offsets[unit - 1]

    def shard_of(self, unit: int) -> int:
        if (number := self.go_unit(unit)) is not None:
            return 1 + (self._info_size + number * _GO_UNIT_COST) // SHARD_SIZE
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
