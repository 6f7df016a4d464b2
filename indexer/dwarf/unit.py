"""One unit of `.debug_info`: its header, its root entry, and access to any entry in it."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.cursor import Cursor
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations, Entry
from indexer.dwarf.forms import Encoding, FormValue, Pools, shared_encoding
from indexer.dwarf.sections import DebugSections


class Unit:
    def __init__(
        self,
        sections: DebugSections,
        offset: uint64_t,
        tables: dict[tuple[int, Encoding], Abbreviations],
    ) -> None:
        """`tables` caches the section's abbreviation tables, which units often share."""
        self.sections = sections
        self.offset = offset
        self.dwo_id: int | None = None
        self.cursor = Cursor(sections.info, ".debug_info", sections.big_endian)
        self.cursor.seek(offset)
        table_offset = self._read_header()
        key = (table_offset, self.encoding)
        if key not in tables:
            table: Cursor = Cursor(sections.abbrev, ".debug_abbrev")
            table.seek(table_offset)
            tables[key] = Abbreviations(table, self.encoding)
        self.abbreviations = tables[key]
        self.pools = Pools(sections, self.encoding)
        self._read_root()

    def _read_header(self) -> uint64_t:
        cursor: Cursor = self.cursor
        offset_size: uint64_t = cursor.enter_unit()
        version: uint64_t = cursor.uint(2)
        table_offset: uint64_t
        address_size: uint64_t
        if not 2 <= version <= 5:
            raise cursor.error(f"DWARF version {version} is not supported")
        if version == 5:
            unit_type: uint64_t = cursor.u8()
            address_size = cursor.u8()
            table_offset = cursor.uint(offset_size)
            if unit_type in (dw.UT_SKELETON, dw.UT_SPLIT_COMPILE):
                self.dwo_id = cursor.uint(8)
            elif unit_type in (dw.UT_TYPE, dw.UT_SPLIT_TYPE):
                cursor.skip(8 + offset_size)
            elif unit_type not in (dw.UT_COMPILE, dw.UT_PARTIAL):  # its header's length is unknown
                raise cursor.error(f"unit type {unit_type:#x} is not supported")
        else:
            table_offset = cursor.uint(offset_size)
            address_size = cursor.u8()
            if self.sections.info_is_types:
                cursor.skip(8 + offset_size)
        self.encoding: Encoding = shared_encoding(version, address_size, offset_size)
        self.root_offset: uint64_t = cursor.pos
        self.end: uint64_t = cursor.end
        return table_offset

    def _read_root(self) -> None:
        root: Entry = Entry()
        self._name = root.want((dw.AT_NAME,))
        self._directory = root.want((dw.AT_COMP_DIR,))
        self._dwo_name = root.want((dw.AT_DWO_NAME, dw.AT_GNU_DWO_NAME))
        self.low_pc = root.want((dw.AT_LOW_PC,))
        self.high_pc = root.want((dw.AT_HIGH_PC,))
        self.ranges = root.want((dw.AT_RANGES,))
        lines: FormValue = root.want((dw.AT_STMT_LIST,))
        address_base: FormValue = root.want((dw.AT_ADDR_BASE, dw.AT_GNU_ADDR_BASE))
        string_base: FormValue = root.want((dw.AT_STR_OFFSETS_BASE,))
        ranges_base: FormValue = root.want((dw.AT_RNGLISTS_BASE,))
        split_ranges_base: FormValue = root.want((dw.AT_GNU_RANGES_BASE,))
        dwo_id: FormValue = root.want((dw.AT_GNU_DWO_ID,))
        self.tag = self.read(self.root_offset, root)
        self.line_offset: int | None = None
        if lines.kind:
            self.line_offset = lines.number
        if dwo_id.kind:
            self.dwo_id = dwo_id.number
        # A split unit states no bases: its tables start after the header of their section.
        length_size: uint64_t = 4 if self.encoding.offset_size == 4 else 12
        has_headers: cython.bint = self.encoding.version == 5
        self.pools.address_base = address_base.number
        self.pools.string_base = string_base.number or (length_size + 4 if has_headers else 0)
        self.ranges_base: uint64_t = ranges_base.number or (length_size + 8 if has_headers else 0)
        self._split_ranges_base: uint64_t = split_ranges_base.number
        self.base_address: uint64_t = self.pools.address(self.low_pc)

    def adopt(self, skeleton: Unit) -> None:
        """Gives this split unit the base addresses and offsets that its skeleton states."""
        self.pools.address_base = skeleton.pools.address_base
        self.base_address = skeleton.base_address
        if self.encoding.version < 5:
            self.ranges_base = skeleton._split_ranges_base

    def read(self, offset: uint64_t, entry: Entry) -> uint64_t:
        """Reads the entry at that section offset, and returns its tag."""
        if offset < self.root_offset:
            raise self.cursor.error(f"a reference to {offset:#x} points into a unit's header")
        self.cursor.seek(offset)
        abbreviation: uint64_t = self.abbreviations.find(self.cursor, self.cursor.uleb())
        self.abbreviations.read(self.cursor, abbreviation, entry)
        return self.abbreviations.tags.at(abbreviation)

    def string(self, value: FormValue) -> bytes:
        return self.pools.string(self.cursor, value)

    def name(self) -> bytes:
        return self.string(self._name)

    def directory(self) -> bytes:
        return self.string(self._directory)

    def lacks_directory(self) -> bool:
        """Whether the directory's name lies in a supplementary file that is not at hand."""
        return self._directory.is_in_supplement() and self.sections.supplementary_str is None

    def dwo_name(self) -> bytes:
        return self.string(self._dwo_name)
