"""Builds the map that `unit_map.py` reads.

Every unit's root entry is read, unless `.debug_aranges` can be shown to list all units: clang omits
it, so it is often absent or partial, and nothing in it says so.
"""

from collections.abc import Callable

from indexer.base.arrays import Vector
from indexer.base.errors import MalformedError
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.aranges import read_aranges
from indexer.dwarf.info import DebugInfo, abbreviation_tables, unit_offsets
from indexer.dwarf.lines import LineTable
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit
from indexer.elf.pclntab import Pclntab
from indexer.tables.go_frames import go_units
from indexer.tables.pack import pack
from indexer.tables.unit_map import Range

# Reading all of a smaller .debug_info costs next to nothing.
_WORTH_SKIPPING = 2 << 20

Claim = tuple[int, int, int]  # low, high, unit


def build_unit_map(
    sections: DebugSections, code: SpanMap, open_go: Callable[[], Pclntab] | None = None
) -> bytes:
    errors: list[str] = []
    offsets: list[int] = []
    stated: list[Claim] = []
    inferred: list[Claim] = []
    info = DebugInfo(sections, offsets)
    try:
        aranges = read_aranges(sections)
        is_listed = _lists_every_unit(sections, aranges)
        for number, offset in enumerate(
            sorted(aranges) if is_listed else unit_offsets(sections), 1
        ):
            offsets.append(offset)
            listed = aranges.get(offset, [])
            live = [pair for pair in listed if code.find(pair[0])]
            try:
                if not is_listed or any(low == 0 for low, _ in listed):
                    unit = info.open_unit(offset)
                    if unit.ranges.kind or unit.high_pc.kind:
                        live = _stated_ranges(unit, live, code)
                    elif not live:
                        inferred += [(*pair, number) for pair in _line_ranges(unit, code)]
            except MalformedError as error:
                errors.append(str(error))
            stated += [(*pair, number) for pair in live]
    except MalformedError as error:
        errors.append(str(error))
    # Where real code lies at 0, discarded code does too, and may reach far over other units.
    at_zero = sorted(claim for claim in stated if claim[0] == 0)
    claims = [claim for claim in stated if claim[0]] + at_zero + inferred
    spans = _flatten(claims)
    try:
        if open_go is not None:
            for number, entries in enumerate(go_units(open_go()), len(offsets) + 1):
                if not all(map(spans.find, entries[:-1])):
                    claims.append((entries[0], entries[-1], number))
            spans = _flatten(claims)
    except MalformedError as error:
        if not offsets:  # beside DWARF, the pclntab would have added little
            errors.append(str(error))
    columns = {
        "offsets": Vector(offsets).freeze(8),
        "span_starts": spans.starts,
        "span_units": spans.owners,
    }
    last_unit = max(spans.owners.buffer.cast("I"))
    return pack((sections.info.size, last_unit, errors[0] if errors else ""), columns)


def _flatten(claims: list[Claim]) -> SpanMap:
    """The first claim wins. Several units claim an inline C++ function; the first one's is kept."""
    spans = SpanBuilder()
    for claim in reversed(claims):
        spans.add(*claim)
    return spans.build()


def _lists_every_unit(sections: DebugSections, aranges: dict[int, list[Range]]) -> bool:
    """Each object file brings one table of abbreviations, and those are 30 times less to read."""
    if (
        sections.info.size < _WORTH_SKIPPING
        or 0 not in aranges
        or max(aranges) >= sections.info.size
    ):
        return False
    try:
        return sum(1 for _ in abbreviation_tables(sections)) == len(aranges)
    except MalformedError:
        return False


def _stated_ranges(unit: Unit, listed: list[Range], code: SpanMap) -> list[Range]:
    ranges = Ranges(unit, code)
    found = ranges.of_unit()
    stated = [(found[at], found[at + 1]) for at in range(0, len(found), 2)] + listed
    doubtful_below = ranges.doubtful_below()
    certain = [pair for pair in stated if pair[0] >= doubtful_below]
    if len(certain) == len(stated) or unit.line_offset is None:
        return stated
    # A line sequence covers a whole section, so a dead one does start at 0.
    return certain + [pair for pair in _line_ranges(unit, code) if pair[0] < doubtful_below]


def _line_ranges(unit: Unit, code: SpanMap) -> list[Range]:
    if unit.tag not in (dw.TAG_COMPILE_UNIT, dw.TAG_SKELETON_UNIT):
        return []
    lines = LineTable(code)
    lines.read(unit)
    return [(lines.starts[at], lines.ends[at]) for at in range(len(lines.starts))]
