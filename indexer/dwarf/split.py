"""Split DWARF: finds the unit with a given DWO id in a `.dwo` file or a `.dwp` package.

A package's `.debug_cu_index` (DWARF 5, section 7.3.5; GNU's version 2 differs only in how it
numbers sections) has a header, a hash table of ids, the row of each, the section of each column,
and then two tables with each unit's offset and size in those sections.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, SliceSource
from indexer.dwarf import constants as dw
from indexer.dwarf.info import DebugInfo, abbreviation_tables
from indexer.dwarf.sections import SECTION_FIELDS, DebugSections
from indexer.dwarf.unit import Unit

_GNU_COLUMNS = {1: "info", 2: "types", 3: "abbrev", 5: "loc", 6: "str_offsets"}
_COLUMNS = {1: "info", 3: "abbrev", 5: "loclists", 6: "str_offsets", 8: "rnglists"}

# One unit's part of a package: an offset and a size in each `.debug_<key>.dwo`.
Share: TypeAlias = dict[str, tuple[int, int]]


def wanted_ids(sections: DebugSections) -> list[int]:
    """The DWO ids that the skeleton units of a linked file name."""
    if not sections.addr.size or not _has_skeletons(sections):
        return []
    info = DebugInfo(sections)
    units = map(info.open_unit, info.offsets)
    return [unit.dwo_id for unit in units if unit.dwo_id is not None]


def _has_skeletons(sections: DebugSections) -> bool:
    # The abbreviations show whether there are any, and are far smaller than .debug_info.
    names = (dw.AT_DWO_NAME, dw.AT_GNU_DWO_NAME)
    return any(any(table.having(names).freeze(4).buffer) for table in abbreviation_tables(sections))


def read_index(cursor: Cursor) -> Iterator[tuple[int, Share]]:
    """The shares in `.debug_cu_index` by DWO id, or in `.debug_tu_index` by signature."""
    is_gnu = cursor.uint(4) == 2
    if not is_gnu and cursor.fork(0).uint(2) != 5:
        raise cursor.error("the version is neither 2 nor 5")
    column_count, row_count, slot_count = (cursor.uint(4) for _ in range(3))
    ids = [cursor.uint(8) for _ in range(slot_count)]
    rows = [cursor.uint(4) for _ in range(slot_count)]
    fields = _GNU_COLUMNS if is_gnu else _COLUMNS
    sections = [cursor.uint(4) for _ in range(column_count)]
    columns = {fields[section]: at for at, section in enumerate(sections) if section in fields}
    cells = row_count * column_count
    offsets = [cursor.uint(4) for _ in range(cells)]
    sizes = [cursor.uint(4) for _ in range(cells)]
    for unit_id, row in zip(ids, rows, strict=True):
        if row > row_count:
            raise cursor.error(f"row {row} does not exist")
        if row:
            places = {field: (row - 1) * column_count + at for field, at in columns.items()}
            yield unit_id, {field: (offsets[at], sizes[at]) for field, at in places.items()}


def narrow_to(sections: DebugSections, share: Share) -> DebugSections:
    parts = {
        field: SliceSource(getattr(sections, field), *span)
        for field, span in share.items()
        if field in SECTION_FIELDS
    }
    return replace(sections, **parts)  # type: ignore[arg-type]


class SplitFile:
    def __init__(
        self, sections: DebugSections, infos: Sequence[ByteSource], index: ByteSource
    ) -> None:
        """`infos` are all `.debug_info.dwo` sections: gcc writes one for each type unit."""
        self.sections = sections
        self._units: dict[int, tuple[DebugSections, int]] = {}
        self.shares: dict[int, Share] = {}
        if index.size:
            self.shares = dict(read_index(Cursor(index, ".debug_cu_index", sections.big_endian)))
            self._units = {key: (narrow_to(sections, s), 0) for key, s in self.shares.items()}
            return
        for info in infos:
            part = replace(sections, info=info)
            units = DebugInfo(part)
            for offset in units.offsets:
                dwo_id = units.open_unit(offset).dwo_id
                if dwo_id is not None:
                    self._units[dwo_id] = (part, offset)

    def ids(self) -> list[int]:
        return list(self._units)

    def open(self, skeleton: Unit) -> tuple[DebugInfo, Unit] | None:
        if skeleton.dwo_id is None or skeleton.dwo_id not in self._units:
            return None
        part, offset = self._units[skeleton.dwo_id]
        # Addresses need relocating, so the sections that hold them stay in the linked file.
        linked = skeleton.sections
        info = DebugInfo(replace(part, addr=linked.addr, ranges=linked.ranges))
        unit = info.open_unit(offset)
        # An index has 32-bit offsets, which wrap around in a package of over 4 GiB.
        if unit.dwo_id != skeleton.dwo_id:
            raise MalformedError(f".debug_cu_index leads {skeleton.dwo_id:016x} to another unit")
        unit.adopt(skeleton)
        return info, unit
