"""Chooses the entries of a slice: the code of the wanted units, and whatever names it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from indexer.base.errors import MalformedError
from indexer.dwarf import constants as dw
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.unit import Unit
from indexer.tables.build_reader import BuildReader
from indexer.tables.exports.slices.entries import Copy, UnitEntries
from indexer.tables.exports.slices.output import Output
from indexer.tables.reasons import Reason
from indexer.tables.resolvers.dwarf import DwarfResolver, split_unit_name
from indexer.tables.unit_map import Range

# Blocks and types also refer to other entries, but no tool follows those to name a frame.
_NAMED_BY_REFERENCE = (dw.TAG_SUBPROGRAM, dw.TAG_INLINED_SUBROUTINE, dw.TAG_IMPORTED_UNIT)


@dataclass(eq=False)
class Part:
    """What the slice keeps of one unit."""

    info: DebugInfo
    unit: Unit
    entries: UnitEntries
    # The unit in the linked file that has the line program. None for a split unit without one.
    skeleton: Unit | None
    ranges: Sequence[Range]  # empty if the unit only supplies names to other units
    # For an entry's position, its references: the attribute, and the target's part and position.
    links: dict[int, list[tuple[int, "Part", int]]] = field(default_factory=dict)


class Selection:
    """If a unit is damaged or its companion is absent, that is reported and the rest is kept."""

    def __init__(
        self, reader: BuildReader, wanted: Mapping[int, Sequence[Range]], output: Output
    ) -> None:
        """`wanted` has the addresses of each unit, by its offset."""
        self._reader = reader
        self._output = output
        self._dwarf = DwarfResolver(reader)
        self._info = self._dwarf.open_info()
        self._wanted = wanted
        self._parts: dict[tuple[DebugInfo, int], Part] = {}
        self._pending: list[tuple[Part, int]] = []
        for offset in self._wanted:
            try:
                self._add_wanted(self._info.open_unit(offset))
            except MalformedError as error:
                output.reasons.add(Reason.MALFORMED, str(error))
            # Copy the entries before the next unit, because only a few .dwo files stay open.
            while self._pending:
                self._keep(*self._pending.pop())
        # Tools take the first unit that claims an address, and so does the unit map.
        self.parts = sorted(self._parts.values(), key=lambda part: not part.ranges)

    def _add_wanted(self, unit: Unit) -> None:
        if unit.dwo_id is None:
            self._part(self._info, unit)
        elif split := self._dwarf.open_split_unit(unit):
            self._add(*split, unit, self._wanted[unit.offset])
        else:  # with only the lines, an inlined function's line would get its caller's name
            self._output.reasons.add(Reason.MISSING_SPLIT_DWARF, split_unit_name(unit))

    def _part(self, info: DebugInfo, unit: Unit) -> Part:
        if part := self._parts.get((info, unit.offset)):
            return part
        if info is self._info:
            return self._add(info, unit, unit, self._wanted.get(unit.offset, ()))
        return self._add(info, unit, unit if info is self._info.supplement else None, ())

    def _add(
        self, info: DebugInfo, unit: Unit, skeleton: Unit | None, ranges: Sequence[Range]
    ) -> Part:
        entries = UnitEntries(unit, self._reader.symbols.code, bool(ranges), self._output)
        part = self._parts[info, unit.offset] = Part(info, unit, entries, skeleton, ranges)
        self._pending += [(part, position) for position in entries.seeds]
        return part

    def _keep(self, part: Part, position: int) -> None:
        # The entries that enclose it are kept too, since they are its scope.
        while position not in part.entries.kept:
            copy = part.entries.copy(position)
            if copy.references and copy.tag in _NAMED_BY_REFERENCE:
                part.links[position] = self._follow(part, copy)
            position = copy.parent

    def _follow(self, part: Part, copy: Copy) -> list[tuple[int, Part, int]]:
        links = []
        for name, reference in copy.references:
            offset, is_in_supplement = divmod(reference, 2)
            info = part.info.supplement if is_in_supplement else part.info
            if info is None:
                if name != dw.AT_IMPORT:  # an import names nothing by itself
                    self._output.reasons.add(Reason.MISSING_DWZ)
                continue
            try:
                target = part
                if is_in_supplement or not part.unit.offset <= offset < part.unit.end:
                    target = self._part(info, info.unit_containing(offset))
                position = target.entries.position(offset)
            except MalformedError as error:
                self._output.reasons.add(Reason.MALFORMED, str(error))
                continue
            links.append((name, target, position))
            self._pending.append((target, position))
        return links
