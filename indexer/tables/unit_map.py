"""The table that says which unit answers for each address."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from indexer.base.arrays import Vector
from indexer.base.source import Bytes
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.tables.pack import pack, unpack

# The frame table is built in shards, each for the units that start in this many bytes of DWARF.
# That spreads the work over the cores and bounds a worker's memory.
SHARD_SIZE = 20 << 20
# A unit that is not DWARF is taken to be as much work as this many bytes of DWARF.
_OTHER_UNIT_SIZE = 256 * 1024

Range = tuple[int, int]
Claim = tuple[int, int, int]  # a low and a high address, and a resolver's number for its unit


class UnitClaims:
    """Builds the map from what each resolver claims in turn."""

    def __init__(self) -> None:
        self.offsets: list[int] = []  # of the units in .debug_info
        self.info_size = 0
        self.errors: list[str] = []
        self.unit_count = 0
        self._claims: list[Claim] = []

    def add(self, unit_count: int, claims: Iterable[Claim]) -> None:
        """Takes all the claims of one resolver."""
        self._claims += [(low, high, self.unit_count + 1 + unit) for low, high, unit in claims]
        self.unit_count += unit_count

    def withhold(self, ranges: Iterable[Range]) -> None:
        """Leaves these addresses to no unit, whatever later resolvers claim."""
        self._claims += [(low, high, 0) for low, high in ranges]

    def spans(self) -> SpanMap:
        """The first claim to an address wins, as when several units have one inline function."""
        spans = SpanBuilder()
        for claim in reversed(self._claims):
            spans.add(*claim)
        return spans.build()

    def finish(self) -> bytes:
        spans = self.spans()
        columns = {
            "offsets": Vector(self.offsets).freeze(8),
            "span_starts": spans.starts,
            "span_units": spans.owners,
        }
        last_unit = max(spans.owners.buffer.cast("I"))
        return pack((self.info_size, last_unit, next(iter(self.errors), "")), columns)


class UnitMap:
    """Numbers the units of all resolvers from 1, in the resolvers' order. DWARF's come first."""

    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        # `error` describes the first damage that hid some unit's addresses, or is "".
        facts, columns = unpack(data, tuple[int, int, str])
        self.info_size, self._last_unit, self.error = facts
        self.offsets = columns["offsets"].buffer.cast("Q")
        self.spans = SpanMap(columns["span_starts"], columns["span_units"])

    def __len__(self) -> int:
        return max(len(self.offsets), self._last_unit)

    def is_dwarf(self, unit: int) -> bool:
        return 0 < unit <= len(self.offsets)

    def offset(self, unit: int) -> int:
        """Where a DWARF unit starts in `.debug_info`."""
        return self.offsets[unit - 1]

    def unit_size(self, unit: int) -> int:
        """Estimates the work of decoding the unit, in bytes of DWARF."""
        if not self.is_dwarf(unit):
            return _OTHER_UNIT_SIZE
        end = self.offsets[unit] if unit < len(self.offsets) else self.info_size
        return end - self.offset(unit)

    def shard_of(self, unit: int) -> int:
        if self.is_dwarf(unit):
            return self.offset(unit) // SHARD_SIZE
        others_before = unit - 1 - len(self.offsets)
        return 1 + (self.info_size + others_before * _OTHER_UNIT_SIZE) // SHARD_SIZE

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
