"""The addresses that an entry covers: a low and high pc, `.debug_ranges` or `.debug_rnglists`."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.base.spans import SpanMap
from indexer.dwarf.forms import FormValue
from indexer.dwarf.unit import Unit

MOST_PADDING = 64  # in bytes, after a function
_ALIGNMENT = cython.declare(uint64_t, MOST_PADDING)


class Ranges:
    """Reads one unit's ranges, and leaves out those of code that the linker discarded.

    Linkers leave such code at 0, 1, -1 or -2. So a range counts only if it starts in `code`;
    a dead function at 0 may well end there.
    """

    def __init__(self, unit: Unit, code: SpanMap) -> None:
        self._unit = unit
        self._code = code
        self.found = Vector()
        self._has_zero = False
        self._total: uint64_t = 0
        sections = unit.sections
        if unit.encoding.version == 5:
            self._lists = Cursor(sections.rnglists, ".debug_rnglists", sections.big_endian)
        else:
            self._lists = Cursor(sections.ranges, ".debug_ranges", sections.big_endian)

    def of(self, low_pc: FormValue, high_pc: FormValue, ranges: FormValue) -> Vector:
        """Returns alternating low and high addresses, in a vector that the next call reuses."""
        unit: Unit = self._unit
        self.found.size = 0
        if ranges.kind and unit.encoding.version < 5:
            self._lists.seek(unit.ranges_base + ranges.number)
            self._read_pairs()
        elif ranges.kind:
            offset: uint64_t = ranges.number
            if ranges.is_list_index():
                self._lists.seek(unit.ranges_base + offset * unit.encoding.offset_size)
                offset = unit.ranges_base + self._lists.uint(unit.encoding.offset_size)
            self._lists.seek(offset)
            self._read_list()
        elif low_pc.kind and high_pc.kind:
            low: uint64_t = unit.pools.address(low_pc)
            high: uint64_t = unit.pools.address(high_pc)
            self._add(low, high if high_pc.is_address() else low + high)
        return self.found

    def of_unit(self) -> Vector:
        return self.of(self._unit.low_pc, self._unit.high_pc, self._unit.ranges)

    def doubtful_below(self) -> uint64_t:
        """Below this address, a range may be dead although it starts in code. Call `of_unit` first.

        gold leaves each function of a discarded section at its offset in that section. And where
        real code lies at 0, as in firmware, every linker's dead code lies on top of it.
        """
        return self._total if self._has_zero else 0

    def _add(self, low: uint64_t, high: uint64_t) -> None:
        self._has_zero |= low == 0 and high != 0
        self._total += high - low + _ALIGNMENT if low < high else 0
        if low < high and self._code.find(low):
            self.found.push(low)
            self.found.push(high)

    def _read_pairs(self) -> None:
        size: uint64_t = self._unit.encoding.address_size
        highest: uint64_t = ~cython.cast(uint64_t, 0) >> (64 - 8 * size)
        base: uint64_t = self._unit.base_address
        while True:
            low: uint64_t = self._lists.uint(size)
            high: uint64_t = self._lists.uint(size)
            if low == 0 and high == 0:
                return
            if low == highest:
                base = high
            # bfd and lld mark a discarded base with 1 or -2. Base 0 makes the pairs absolute.
            elif base == 0 or self._code.find(base):
                self._add(base + low, base + high)

    def _read_list(self) -> None:
        unit: Unit = self._unit
        lists: Cursor = self._lists
        size: uint64_t = unit.encoding.address_size
        base: uint64_t = unit.base_address
        base_is_live: cython.bint = True
        low: uint64_t
        high: uint64_t
        while True:
            kind: uint64_t = lists.u8()
            if kind == 0:  # end_of_list
                return
            if kind in (1, 5):  # base_addressx, base_address
                base = unit.pools.address_at(lists.uleb()) if kind == 1 else lists.uint(size)
                base_is_live = self._code.find(base) != 0
            elif kind == 4:  # offset_pair
                low = lists.uleb()
                high = lists.uleb()
                if base_is_live or base + low == 0:
                    self._add(base + low, base + high)
            elif kind == 2:  # startx_endx
                low = unit.pools.address_at(lists.uleb())
                self._add(low, unit.pools.address_at(lists.uleb()))
            elif kind == 6:  # start_end
                low = lists.uint(size)
                self._add(low, lists.uint(size))
            elif kind in (3, 7):  # startx_length, start_length
                low = unit.pools.address_at(lists.uleb()) if kind == 3 else lists.uint(size)
                self._add(low, low + lists.uleb())
            else:
                raise lists.error(f"unknown kind of range entry {kind:#x}")
