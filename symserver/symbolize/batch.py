"""Looks up the addresses of one module in the tables of its build."""

from collections.abc import Iterable

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.elf.layout import virtual_address
from indexer.tables.frames import FrameCursor, FrameTable
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitMap
from symserver.symbolize import translate
from symserver.symbolize.query import Query
from symserver.wire.response import AmbiguousSymbol

_TOO_LARGE = cython.declare(uint64_t, Reason.TOO_LARGE)
_MALFORMED = cython.declare(uint64_t, Reason.MALFORMED)
_MISSING_DWZ = cython.declare(uint64_t, Reason.MISSING_DWZ)
_NO_SYMBOL = cython.declare(uint64_t, Reason.NO_SYMBOL)
_NO_LINE_INFO = cython.declare(uint64_t, Reason.NO_LINE_INFO)

# An address's outcome is an index into `Batch._explanations`. These three are always there, and
# each symbol that cannot be placed adds one more.
_UNAVAILABLE = cython.declare(uint64_t, 0)
_PLACED = cython.declare(uint64_t, 1)
_NOT_PLACED = cython.declare(uint64_t, 2)

# How many incomplete answers this process has given, indexed by the bits of their reasons.
REASON_COUNTS = Vector([0] * (2 * max(Reason)))


def incomplete_answers() -> dict[str, int]:
    """Counts them by reason. An answer with two reasons counts for both."""
    seen = [(bits, n) for bits in range(REASON_COUNTS.size) if (n := REASON_COUNTS.at(bits))]
    return {str(each.name).lower(): sum([n for bits, n in seen if bits & each]) for each in Reason}


class SpanFinder:
    """Finds owners in a SpanMap, with no search for an address in the same span as the last."""

    def __init__(self, spans: SpanMap) -> None:
        self._spans = spans
        self._start: uint64_t = 0
        self._size: uint64_t = 0

    def find(self, address: uint64_t) -> uint64_t:
        if address - self._start >= self._size:
            position: uint64_t = self._spans.position(address)
            self._start = self._spans.starts.at(position)
            self._size = self._spans.end(position) - self._start
            self._owner: uint64_t = self._spans.owner(position)
        return self._owner


class Batch:
    """Every address fails with `module_unavailable` until `locate` has placed it in the file.

    After that, `units` lists the units whose tables the caller must `supply`. Then `look_up`
    answers for one position in the request at a time. To spare an object for each address, it
    leaves its answer in `reasons`, `detail`, `symbol`, `has_row`, `table` and `frame`.
    """

    def __init__(self, query: Query) -> None:
        self.query = query
        self.size: uint64_t = query.addresses.size
        self.asked = query.addresses
        # Searching in the order of the addresses keeps to memory that the CPU has cached.
        self.order = query.addresses.order()
        self._rows_ahead, self._symbols_ahead = Vector(), Vector()
        self._ahead_from: uint64_t = 0  # the position that the first of `_rows_ahead` is for
        self._last_row: uint64_t = 0
        self.targets = Vector()  # each address as the file has it, less 1 if it is a return address
        self.frame = FrameCursor()
        self.units: list[int] = []
        # These positions name a symbol that has not been found, so they have no address to show.
        self.unknown = IntMap()
        for position in query.symbols:
            self.unknown.put(position, True)
        self.ambiguous: dict[str, AmbiguousSymbol] = {}  # by name
        self._explanations = [Explanation(Reason.MODULE_UNAVAILABLE, "")]
        self._outcomes = Vector()
        self._outcomes.resize(self.size)
        # An address's slot is the place of its unit in `units`, counted from 1. Slot 0 is for the
        # addresses in no unit. The lists that `_assign_units` makes are indexed by slot.
        self._slots = Vector()
        self._slots.resize(self.size)
        self._slot_of: dict[int, int] = {}

    def locate(self, symbols: SymbolTable, unit_map: UnitMap, supplement: str) -> None:
        self.symbols = symbols
        self._missing_unit_detail = unit_map.error
        self._missing_dwz_detail = supplement
        self._explanations += [Explanation(0, ""), Explanation(Reason.OUTSIDE_CODE, "")]
        self.targets.resize(self.size)
        windows = translate.windows_for(self.query.module, symbols)
        if isinstance(windows, Explanation):
            self._explanations[_NOT_PLACED] = windows
            windows = []
        self._place(windows)
        if self.query.symbols:
            self._place_symbols()
        self._assign_units(SpanFinder(unit_map.spans))

    def _place(self, windows: Iterable[translate.Window]) -> None:
        claims: SpanBuilder = SpanBuilder()
        shifts: Vector = Vector((0,))
        for start, size, first in windows:
            claims.add(start, min(start + size, translate.SPACE - 1), shifts.size)
            shifts.push((first - start) % translate.SPACE)
        placed: SpanFinder = SpanFinder(claims.build())
        code: SpanFinder = SpanFinder(self.symbols.code)
        position: uint64_t
        for position in range(self.size):
            address: uint64_t = self.asked.data[position] - self.query.steps_back.data[position]
            window: uint64_t = placed.find(address)
            target: uint64_t = address + shifts.data[window]
            self.targets.data[position] = target
            is_code: cython.bint = window != 0 and code.find(target) != 0
            self._outcomes.data[position] = _PLACED if is_code else _NOT_PLACED

    def _place_symbols(self) -> None:
        self.asked = Vector(self.asked.freeze(8).buffer.cast("Q"))
        self.unknown = IntMap()
        # A shortened name may have thousands of symbols, so each name is looked for only once.
        places = {name: translate.find_symbol(self.symbols, name) for name in self.query.names()}
        for position, name in self.query.symbols.items():
            found = places[name]
            if not isinstance(found, Explanation):
                offset = self.asked.at(position)
                shown = virtual_address(self.symbols.layout, found)
                self.asked.put(position, (shown + offset) % translate.SPACE)
                target = (found + offset - self.query.steps_back.at(position)) % translate.SPACE
                self.targets.put(position, target)
                if self.symbols.code.find(target):
                    self._outcomes.put(position, _PLACED)
                    continue
                found = Explanation(Reason.OUTSIDE_CODE, "")
            else:
                self.unknown.put(position, True)
                if found.reason == Reason.AMBIGUOUS_SYMBOL:
                    if name not in self.ambiguous:
                        named = self.symbols.named(name)
                        addresses = translate.shown_addresses(self.symbols, named)
                        self.ambiguous[name] = AmbiguousSymbol(addresses, [])
                    self.ambiguous[name].positions.append(position)
            self._outcomes.put(position, len(self._explanations))
            self._explanations.append(found)

    def _assign_units(self, units: SpanFinder) -> None:
        slots: IntMap = IntMap()
        last_unit: uint64_t = 0
        slot: uint64_t = 0
        step: uint64_t
        for step in range(self.size):
            position: uint64_t = self.order.data[step]
            if self._outcomes.data[position] != _PLACED:
                continue
            unit: uint64_t = units.find(self.targets.data[position])
            if unit != last_unit:
                if unit and not slots.get(unit):
                    self.units.append(unit)
                    self._slot_of[unit] = len(self.units)
                    slots.put(unit, len(self.units))
                last_unit, slot = unit, slots.get(unit)
            self._slots.data[position] = slot
        count = len(self.units) + 1
        self._tables: list[FrameTable | None] = [None] * count
        self._unit_details = [""] * count
        self._first_rows = Vector([0] * count)
        self._end_rows = Vector([0] * count)
        self._unit_reasons = Vector([0] * count)

    def supply(self, unit: int, table: FrameTable) -> None:
        slot: uint64_t = self._slot_of[unit]
        rows = table.units[unit]
        self._tables[slot] = table
        self._first_rows.put(slot, rows.first)
        self._end_rows.put(slot, rows.end)
        if rows.explanation is not None:
            self._unit_reasons.put(slot, rows.explanation.reason)
            self._unit_details[slot] = rows.explanation.detail

    def give_up(self, units: Iterable[int]) -> None:
        """Fails the addresses in units that could not be decoded."""
        position: uint64_t
        for position in self.positions_in(units):
            self._outcomes.put(position, _UNAVAILABLE)

    def positions_in(self, units: Iterable[int]) -> list[int]:
        """Returns the positions of the addresses in these units. Unit 0 stands for no unit."""
        wanted: IntMap = IntMap()
        for unit in units:
            wanted.put(self._slot_of[unit] if unit else 0, True)
        found: list[int] = []
        position: uint64_t
        for position in range(self.size):
            if wanted.get(self._slots.data[position]):
                found.append(position)
        return found

    def search_ahead(self) -> None:
        """Does the searches of every later `look_up` now, in the order of the addresses.

        That order is faster than the request's. All units must have been supplied.
        """
        rows: Vector = Vector()
        symbols: Vector = Vector()
        rows.resize(self.size)
        symbols.resize(self.size)
        step: uint64_t
        for step in range(self.size):
            position: uint64_t = self.order.data[step]
            if self._outcomes.data[position] == _PLACED:
                symbols.data[position] = self.symbols.spans.find(self.targets.data[position])
                if self._has_rows(position):
                    rows.data[position] = self._find_row(position)
        self._ahead_from = 0
        self._rows_ahead, self._symbols_ahead = rows, symbols

    def sort(self) -> None:
        """From now on `look_up` takes places in `order`, not positions in the request."""
        self._outcomes = self._outcomes.pick(self.order)
        self._slots = self._slots.pick(self.order)
        if self.targets.size:
            self.targets = self.targets.pick(self.order)

    def read_ahead(self, first: uint64_t, end: uint64_t) -> None:
        """Finds the rows of the next few `look_up` calls, so that the CPU fetches them together."""
        if first > end or end > self.size:
            raise IndexError(end)
        rows: Vector = self._rows_ahead
        rows.resize(end - first)
        self._ahead_from = first
        position: uint64_t
        for position in range(first, end):
            if self._has_rows(position):
                rows.data[position - first] = self._find_row(position)
        for position in range(first, end):
            if self._has_rows(position):
                table: FrameTable = cython.cast(
                    FrameTable, self._tables[self._slots.data[position]]
                )
                table.prefetch_scope(rows.data[position - first])

    def _has_rows(self, position: uint64_t) -> cython.bint:
        if self._outcomes.data[position] != _PLACED:
            return False
        slot: uint64_t = self._slots.data[position]
        has_rows: cython.bint = self._first_rows.data[slot] < self._end_rows.data[slot]
        return has_rows

    def _find_row(self, position: uint64_t) -> uint64_t:
        slot: uint64_t = self._slots.data[position]
        table: FrameTable = cython.cast(FrameTable, self._tables[slot])
        first: uint64_t = self._first_rows.data[slot]
        end: uint64_t = self._end_rows.data[slot]
        self._last_row = table.find_row(self.targets.data[position], first, end, self._last_row)
        return self._last_row

    def look_up(self, position: uint64_t, with_symbol: cython.bint) -> None:
        self.has_row = False
        self.symbol: uint64_t = 0
        if self._outcomes.at(position) != _PLACED:
            explanation = self._explanations[self._outcomes.at(position)]
            self.reasons: uint64_t = explanation.reason
            self.detail = explanation.detail
            return
        slot: uint64_t = self._slots.data[position]
        self.reasons = self._unit_reasons.data[slot]
        self.detail = self._unit_details[slot]
        if self._has_rows(position):
            self.table = cython.cast(FrameTable, self._tables[slot])
            ahead: uint64_t = position - self._ahead_from
            is_known: cython.bint = ahead < self._rows_ahead.size
            row: uint64_t = self._rows_ahead.data[ahead] if is_known else self._find_row(position)
            self.frame.at_row(self.table, row)
            if self.frame.reasons & _TOO_LARGE:
                self.reasons |= _TOO_LARGE
                self.detail = self.frame.limit_detail()
            else:
                self.reasons |= self.frame.reasons | (0 if self.frame.line else _NO_LINE_INFO)
                self.has_row = self.frame.scope != 0 or self.frame.file != 0
        elif not slot and self._missing_unit_detail:
            self.reasons, self.detail = _MALFORMED, self._missing_unit_detail
        elif not self.reasons:
            self.reasons = _NO_LINE_INFO
        if with_symbol or not self.has_row:
            if self._symbols_ahead.size:
                self.symbol = self._symbols_ahead.at(position)
            else:
                self.symbol = self.symbols.spans.find(self.targets.at(position))
        if not self.has_row and not self.symbol:
            self.reasons |= _NO_SYMBOL
        if self.reasons & _NO_SYMBOL and self.symbols.error:
            self.reasons |= _MALFORMED
            self.detail = self.detail or self.symbols.error
        if self.reasons & _MISSING_DWZ:
            self.detail = self.detail or self._missing_dwz_detail
