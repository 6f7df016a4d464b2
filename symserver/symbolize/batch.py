"""The addresses of one module on their way through the tables."""

from collections.abc import Iterable

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.tables.frames import FrameCursor, FrameTable
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitMap
from symserver.symbolize import translate
from symserver.symbolize.query import Query

_TOO_LARGE = cython.declare(uint64_t, Reason.TOO_LARGE)
_MALFORMED = cython.declare(uint64_t, Reason.MALFORMED)
_MISSING_DWZ = cython.declare(uint64_t, Reason.MISSING_DWZ)
_NO_SYMBOL = cython.declare(uint64_t, Reason.NO_SYMBOL)
_NO_LINE_INFO = cython.declare(uint64_t, Reason.NO_LINE_INFO)

# The answers that this process has written, indexed by their gaps. Whole ones are not counted.
GAP_COUNTS = Vector([0] * (2 * max(Reason)))


def incomplete_answers() -> dict[str, int]:
    """By reason. An answer with two reasons counts for both."""
    seen = [(gaps, GAP_COUNTS.at(gaps)) for gaps in range(GAP_COUNTS.size) if GAP_COUNTS.at(gaps)]
    return {str(gap.name).lower(): sum([n for gaps, n in seen if gaps & gap]) for gap in Reason}


class Batch:
    """Every address fails with `module_unavailable` until `locate` has placed it.

    After that `units` lists the units to `supply`, and `look_up` answers for one position at a
    time by setting `gaps`, `detail`, `symbol`, `has_row`, `table` and `frame`.
    """

    def __init__(self, query: Query) -> None:
        self.query = query
        self.size: uint64_t = query.addresses.size
        self.asked = query.addresses
        # Searching in the order of the addresses keeps to memory that the CPU has cached.
        self.order = query.addresses.order()
        self._rows_ahead = self._symbols_ahead = Vector()
        self.targets = Vector()  # the file's own address of each, after any step back
        self.frame = FrameCursor()
        self.units: list[int] = []
        # Positions asked by a symbol that has not been found, which so have no address to show.
        self.unknown = IntMap()
        for position in query.symbols:
            self.unknown.put(position, 1)
        self._problems = [Explanation(Reason.MODULE_UNAVAILABLE, "")]
        self._faults = Vector()  # indexes `_problems`; 1 is "placed"
        self._faults.resize(self.size)
        # An address's slot is its unit's place in `units`, from 1, and indexes what follows.
        self._slots = Vector()
        self._slots.resize(self.size)
        self._slot_of: dict[int, int] = {}

    def locate(self, symbols: SymbolTable, unit_map: UnitMap, supplement: str) -> None:
        self.symbols = symbols
        self._missing_unit_detail = unit_map.error
        self._missing_dwz_detail = supplement
        self._problems += [Explanation(0, ""), Explanation(Reason.OUTSIDE_CODE, "")]
        self.targets.resize(self.size)
        windows = translate.windows_for(self.query.module, symbols)
        if isinstance(windows, Explanation):
            self._problems[2] = windows
            windows = []
        self._place(windows)
        if self.query.symbols:
            self._place_symbols()
        self._assign_units(unit_map.spans)

    def _place(self, windows: Iterable[translate.Window]) -> None:
        claims: SpanBuilder = SpanBuilder()
        shifts: Vector = Vector((0,))
        for start, size, first in windows:
            claims.add(start, min(start + size, translate.SPACE - 1), shifts.size)
            shifts.push((first - start) % translate.SPACE)
        placed: SpanMap = claims.build()
        position: uint64_t
        for position in range(self.size):
            address: uint64_t = self.asked.data[position] - self.query.steps_back.data[position]
            window: uint64_t = placed.find(address)
            target: uint64_t = address + shifts.at(window)
            self.targets.data[position] = target
            self._faults.data[position] = 1 if window and self.symbols.code.find(target) else 2

    def _place_symbols(self) -> None:
        self.asked = Vector(self.asked.freeze(8).buffer.cast("Q"))
        self.unknown = IntMap()
        for position, name in self.query.symbols.items():
            found = translate.find_symbol(self.symbols, name)
            if not isinstance(found, Explanation):
                offset = self.asked.at(position)
                shown = translate.virtual_address(self.symbols.layout, found)
                self.asked.put(position, (shown + offset) % translate.SPACE)
                target = (found + offset - self.query.steps_back.at(position)) % translate.SPACE
                self.targets.put(position, target)
                if self.symbols.code.find(target):
                    self._faults.put(position, 1)
                    continue
                found = Explanation(Reason.OUTSIDE_CODE, "")
            else:
                self.unknown.put(position, 1)
            self._faults.put(position, len(self._problems))
            self._problems.append(found)

    def _assign_units(self, units: SpanMap) -> None:
        slots: IntMap = IntMap()
        step: uint64_t
        for step in range(self.size):
            position: uint64_t = self.order.data[step]
            if self._faults.data[position] != 1:
                continue
            unit: uint64_t = units.find(self.targets.data[position])
            if unit and not slots.get(unit):
                self.units.append(unit)
                self._slot_of[unit] = len(self.units)
                slots.put(unit, len(self.units))
            self._slots.data[position] = slots.get(unit)
        count = len(self.units) + 1
        self._tables: list[FrameTable | None] = [None] * count
        self._unit_details = [""] * count
        self._first_rows = Vector([0] * count)
        self._end_rows = Vector([0] * count)
        self._unit_gaps = Vector([0] * count)

    def supply(self, unit: int, table: FrameTable) -> None:
        slot: uint64_t = self._slot_of[unit]
        rows = table.units[unit]
        self._tables[slot] = table
        self._first_rows.put(slot, rows.first)
        self._end_rows.put(slot, rows.end)
        if rows.explanation is not None:
            self._unit_gaps.put(slot, rows.explanation.reason)
            self._unit_details[slot] = rows.explanation.detail

    def give_up(self, units: Iterable[int]) -> None:
        """Fails the addresses in units that could not be decoded."""
        position: uint64_t
        for position in self.positions_in(units):
            self._faults.put(position, 0)

    def positions_in(self, units: Iterable[int]) -> list[int]:
        """Of the addresses in these units. Unit 0 stands for none."""
        wanted: IntMap = IntMap()
        for unit in units:
            wanted.put(self._slot_of[unit] if unit else 0, 1)
        found: list[int] = []
        position: uint64_t
        for position in range(self.size):
            if wanted.get(self._slots.data[position]):
                found.append(position)
        return found

    def search_ahead(self) -> None:
        """Once all units are supplied: does the searches of every `look_up`, in the best order."""
        rows: Vector = Vector()
        symbols: Vector = Vector()
        rows.resize(self.size)
        symbols.resize(self.size)
        step: uint64_t
        for step in range(self.size):
            position: uint64_t = self.order.data[step]
            if self._faults.data[position] == 1:
                symbols.data[position] = self.symbols.spans.find(self.targets.data[position])
                slot: uint64_t = self._slots.data[position]
                if self._first_rows.at(slot) < self._end_rows.at(slot):
                    rows.data[position] = self._find_row(position)
        self._rows_ahead, self._symbols_ahead = rows, symbols

    def sort(self) -> None:
        """From now on `look_up` takes places in `order`, not positions in the request."""
        self._faults = self._faults.pick(self.order)
        self._slots = self._slots.pick(self.order)
        if self.targets.size:
            self.targets = self.targets.pick(self.order)

    def _find_row(self, position: uint64_t) -> uint64_t:
        slot: uint64_t = self._slots.data[position]
        table: FrameTable = cython.cast(FrameTable, self._tables[slot])
        first: uint64_t = self._first_rows.at(slot)
        return table.addresses.rank(self.targets.at(position), first, self._end_rows.at(slot)) - 1

    def look_up(self, position: uint64_t, with_symbol: cython.bint) -> None:
        self.has_row = False
        self.symbol: uint64_t = 0
        if self._faults.at(position) != 1:
            problem = self._problems[self._faults.at(position)]
            self.gaps: uint64_t = problem.reason
            self.detail = problem.detail
            return
        slot: uint64_t = self._slots.at(position)
        first: uint64_t = self._first_rows.at(slot)
        self.gaps = self._unit_gaps.at(slot)
        self.detail = self._unit_details[slot]
        if first < self._end_rows.at(slot):
            self.table = cython.cast(FrameTable, self._tables[slot])
            is_known: cython.bint = self._rows_ahead.size != 0
            row: uint64_t = self._rows_ahead.at(position) if is_known else self._find_row(position)
            self.frame.at_row(self.table, row)
            if self.frame.reasons & _TOO_LARGE:
                self.gaps |= _TOO_LARGE
                self.detail = self.frame.limit_detail()
            else:
                self.gaps |= self.frame.reasons | (0 if self.frame.line else _NO_LINE_INFO)
                self.has_row = self.frame.scope != 0 or self.frame.file != 0
        elif not slot and self._missing_unit_detail:
            self.gaps, self.detail = _MALFORMED, self._missing_unit_detail
        elif not self.gaps:
            self.gaps = _NO_LINE_INFO
        if with_symbol or not self.has_row:
            if self._symbols_ahead.size:
                self.symbol = self._symbols_ahead.at(position)
            else:
                self.symbol = self.symbols.spans.find(self.targets.at(position))
        if not self.has_row and not self.symbol:
            self.gaps |= _NO_SYMBOL
        if self.gaps & _NO_SYMBOL and self.symbols.error:
            self.gaps |= _MALFORMED
            self.detail = self.detail or self.symbols.error
        if self.gaps & _MISSING_DWZ:
            self.detail = self.detail or self._missing_dwz_detail
