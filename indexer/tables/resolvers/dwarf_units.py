"""Finds the addresses that each DWARF unit covers.

Every unit's root entry is read, unless `.debug_aranges` can be shown to list all units. clang omits
that section, so it is often absent or partial, and nothing in it says so.
"""

from indexer.base.errors import MalformedError
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.aranges import read_aranges
from indexer.dwarf.info import DebugInfo, abbreviation_tables, unit_offsets
from indexer.dwarf.lines import LineTable
from indexer.dwarf.ranges import MOST_PADDING, Ranges
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit
from indexer.tables.unit_map import Claim, Range, UnitClaims

# Below this size, reading every unit of .debug_info costs next to nothing.
_WORTH_SKIPPING = 2 << 20


def claim_units(sections: DebugSections, code: SpanMap, claims: UnitClaims) -> None:
    stated: list[Claim] = []
    inferred: list[Claim] = []
    info = DebugInfo(sections, claims.offsets)
    try:
        aranges = read_aranges(sections)
        is_listed = _lists_every_unit(sections, aranges)
        for number, offset in enumerate(sorted(aranges) if is_listed else unit_offsets(sections)):
            claims.offsets.append(offset)
            listed = aranges.get(offset, [])
            live = [pair for pair in listed if code.find(pair[0])]
            try:
                if not is_listed or _may_be_discarded(live, listed):
                    unit = info.open_unit(offset)
                    if unit.ranges.kind or unit.high_pc.kind:
                        live = _stated_ranges(unit, live, code)
                    elif not live:
                        inferred += [(*pair, number) for pair in _line_ranges(unit, code)]
            except MalformedError as error:
                claims.errors.append(str(error))
            stated += [(*pair, number) for pair in live]
    except MalformedError as error:
        claims.errors.append(str(error))
    # A range at 0 may be discarded code that reaches far over other units, so it yields to them.
    at_zero = sorted(claim for claim in stated if claim[0] == 0)
    claims.add(len(claims.offsets), [claim for claim in stated if claim[0]] + at_zero + inferred)
    claims.info_size = sections.info.size


def _lists_every_unit(sections: DebugSections, aranges: dict[int, list[Range]]) -> bool:
    """Counts the tables of abbreviations in place of the units, which are 30 times as large.

    Each object file brings one such table.
    """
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


def _may_be_discarded(live: list[Range], listed: list[Range]) -> bool:
    """Whether discarded code could reach up to a live range; see `Ranges.doubtful_below`.

    Most C++ units list some discarded code, but far too little for that.
    """
    if all(low for low, _ in listed):
        return False
    return not live or min(live)[0] < sum(high - low + MOST_PADDING for low, high in listed)


def _stated_ranges(unit: Unit, listed: list[Range], code: SpanMap) -> list[Range]:
    ranges = Ranges(unit, code)
    found = ranges.of_unit()
    stated = [(found[at], found[at + 1]) for at in range(0, len(found), 2)] + listed
    doubtful_below = ranges.doubtful_below()
    certain = [pair for pair in stated if pair[0] >= doubtful_below]
    if len(certain) == len(stated) or unit.line_offset is None:
        return stated
    # A line sequence covers a whole section, so a discarded one starts at 0 and can be told apart.
    return certain + [pair for pair in _line_ranges(unit, code) if pair[0] < doubtful_below]


def _line_ranges(unit: Unit, code: SpanMap) -> list[Range]:
    if unit.tag not in (dw.TAG_COMPILE_UNIT, dw.TAG_SKELETON_UNIT):
        return []
    lines = LineTable(code)
    lines.read(unit)
    return [(lines.starts[at], lines.ends[at]) for at in range(len(lines.starts))]
