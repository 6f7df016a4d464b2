"""Split DWARF: finds the unit with a given DWO id in a `.dwo` file or a `.dwp` package.

A package's `.debug_cu_index` (DWARF 5, section 7.3.5; GNU's version 2 differs only in how it
numbers sections) has a header, a hash table of ids, the row of each, the section of each column,
and then two tables with each unit's offset and size in those sections.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from indexer.base.cursor import Cursor
from indexer.base.source import SliceSource, Source
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations
from indexer.dwarf.forms import shared_encoding
from indexer.dwarf.info import DebugInfo, unit_offsets
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit

_GNU_COLUMNS = {1: "info", 3: "abbrev", 6: "str_offsets"}
_COLUMNS = _GNU_COLUMNS | {8: "rnglists"}


def wanted_ids(sections: DebugSections) -> list[int]:
    """The DWO ids that the skeleton units of a linked file name."""
    if not sections.addr.size or not _has_skeletons(sections):
        return []
    info = DebugInfo(sections)
    units = map(info.open_unit, info.offsets)
    return [unit.dwo_id for unit in units if unit.dwo_id is not None]


def _has_skeletons(sections: DebugSections) -> bool:
    # The abbreviations tell, at a fraction of the size of .debug_info.
    cursor = Cursor(sections.abbrev, ".debug_abbrev")
    while cursor.pos < cursor.end:
        table = Abbreviations(cursor, shared_encoding(5, 8, 4))
        if any(table.having((dw.AT_DWO_NAME, dw.AT_GNU_DWO_NAME)).freeze(4).buffer):
            return True
    return False


class SplitFile:
    def __init__(self, sections: DebugSections, infos: Sequence[Source], index: Source) -> None:
        """`infos` are all `.debug_info.dwo` sections: gcc writes one for each type unit."""
        self._sections = sections
        self._units: dict[int, tuple[DebugSections, int]] = {}
        if index.size:
            self._units = {dwo_id: (part, 0) for dwo_id, part in self._read_index(index)}
            return
        for info in infos:
            part = replace(sections, info=info)
            for offset in unit_offsets(part):
                dwo_id = Unit(part, offset, {}).dwo_id
                if dwo_id is not None:
                    self._units[dwo_id] = (part, offset)

    def ids(self) -> list[int]:
        return list(self._units)

    def open(self, skeleton: Unit) -> tuple[DebugInfo, Unit] | None:
        if skeleton.dwo_id is None or skeleton.dwo_id not in self._units:
            return None
        part, offset = self._units[skeleton.dwo_id]
        # Whatever needs relocating stays in the linked file.
        linked = skeleton.sections
        info = DebugInfo(replace(part, addr=linked.addr, ranges=linked.ranges))
        unit = info.open_unit(offset)
        unit.adopt(skeleton)
        return info, unit

    def _read_index(self, index: Source) -> Iterator[tuple[int, DebugSections]]:
        cursor = Cursor(index, ".debug_cu_index", self._sections.big_endian)
        is_gnu = cursor.uint(4) == 2
        if not is_gnu and cursor.fork(0).uint(2) != 5:
            raise cursor.error("the version is neither 2 nor 5")
        column_count, row_count, slot_count = (cursor.uint(4) for _ in range(3))
        ids = [cursor.uint(8) for _ in range(slot_count)]
        rows = [cursor.uint(4) for _ in range(slot_count)]
        fields = _GNU_COLUMNS if is_gnu else _COLUMNS
        columns = [fields.get(cursor.uint(4)) for _ in range(column_count)]
        cells = row_count * column_count
        offsets = [cursor.uint(4) for _ in range(cells)]
        sizes = [cursor.uint(4) for _ in range(cells)]
        for dwo_id, row in zip(ids, rows, strict=True):
            if row > row_count:
                raise cursor.error(f"row {row} does not exist")
            if row:
                parts = {
                    field: SliceSource(getattr(self._sections, field), offsets[cell], sizes[cell])
                    for cell, field in enumerate(columns, (row - 1) * column_count)
                    if field
                }
                yield dwo_id, replace(self._sections, **parts)  # type: ignore[arg-type]
