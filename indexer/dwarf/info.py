"""The directory of units in one file's `.debug_info`."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.dwarf.abbrev import Abbreviations
from indexer.dwarf.forms import Encoding, shared_encoding
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit

# An open unit holds a few pages and its abbreviations, and LTO code refers to hundreds of units.
_OPEN_UNITS = 1024


def unit_offsets(sections: DebugSections) -> Iterator[int]:
    """Yields each unit's offset. A bad length raises, since no later unit can then be found."""
    cursor = Cursor(sections.info, ".debug_info", sections.big_endian)
    while (start := cursor.pos) < cursor.end:
        length = cursor.uint(4)
        cursor.skip(cursor.uint(8) if length == 0xFFFFFFFF else length)
        if length:  # zeros are padding
            yield start


def abbreviation_tables(sections: DebugSections) -> Iterator[Abbreviations]:
    """Yields the tables that are not empty, so that a caller can see which attributes occur.

    They cannot be used to read entries, because only a unit knows the sizes of its forms.
    """
    cursor = Cursor(sections.abbrev, ".debug_abbrev")
    while (start := cursor.pos) < cursor.end:
        table = Abbreviations(cursor, shared_encoding(5, 8, 4))
        if cursor.pos > start + 1:
            yield table


class DebugInfo:
    def __init__(
        self,
        sections: DebugSections,
        offsets: Sequence[int] | None = None,
        supplement: "DebugInfo | None" = None,
    ) -> None:
        """Without the units' `offsets`, the whole section is read to find them."""
        self.sections = sections
        self.supplement = supplement
        if offsets is not None:
            self.offsets = offsets
        self._units: dict[int, Unit] = {}
        self._tables: dict[tuple[int, Encoding], Abbreviations] = {}

    @cached_property
    def offsets(self) -> Sequence[int]:
        return list(unit_offsets(self.sections))

    def open_unit(self, offset: int) -> Unit:
        """Opens the unit that starts at `offset` anew, whereas `unit_containing` caches units."""
        if len(self._tables) >= _OPEN_UNITS // 16:
            self._tables.clear()
        return Unit(self.sections, offset, self._tables)

    def unit_containing(self, offset: int) -> Unit:
        position = bisect_right(self.offsets, offset) - 1
        if position < 0:
            raise MalformedError(f".debug_info: a reference to {offset:#x} is in no unit")
        unit = self._units.get(position)
        if unit is None:
            if len(self._units) >= _OPEN_UNITS:
                self._units.clear()
            unit = self._units[position] = self.open_unit(self.offsets[position])
        return unit
