"""Writes the table that `frames.py` reads, for any resolver."""

import cython
from cython.cimports.indexer.tables.frames import ROW_FIELDS, SCOPE_FIELDS
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Column, Sink, Vector
from indexer.tables.frames import UnitRows
from indexer.tables.pack import pack
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.strings import StringPool


class FrameWriter:
    """Add a unit's rows in the order of their addresses, and then call `end_unit`."""

    def __init__(self) -> None:
        self.strings = StringPool()
        # These three are indexed by the number that `add_function` returns.
        self.names = Vector((0,))
        self.linkage_names = Vector((0,))
        self.reasons = Vector((Reason.NO_SYMBOL,))
        self._addresses = Vector()
        self._rows = Sink()
        self._scopes = Sink()
        self._scope_reasons = Vector()
        # The row that was added last, and room to put a scope together.
        self._row = Column(bytearray(4 * ROW_FIELDS), 4)
        self._scope = Column(bytearray(4 * SCOPE_FIELDS), 4)
        self._units: dict[int, UnitRows] = {}
        self._first_row: uint64_t = 0
        self.add_scope(0, 0, 0, 0, 0)  # scope 0 has no function

    def add_function(self, name: str, linkage_name: str, reasons: uint64_t) -> uint64_t:
        self.names.push(self.strings.add(name))
        self.linkage_names.push(self.strings.add(linkage_name))
        self.reasons.push(reasons)
        return self.names.size - 1

    def add_scope(
        self, function: uint64_t, caller: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> uint64_t:
        """Adds a function, or a call of it that is inlined into `caller` at the given place."""
        reasons: uint64_t = self.reasons.at(function)
        reasons |= self._scope_reasons.at(caller) if caller else 0
        scope: cython.p_uint = cython.cast(cython.p_uint, self._scope.data)
        scope[0], scope[1] = self.names.data[function], self.linkage_names.data[function]
        scope[2], scope[3] = reasons, caller
        scope[4], scope[5], scope[6] = file, line if file else 0, column if file and line else 0
        self._scopes.copy(cython.cast(cython.p_char, scope), self._scope.length)
        self._scope_reasons.push(reasons)
        return self._scope_reasons.size - 1

    def add_over_limit(self, message: str) -> int:
        """Adds the scope that stands in for a chain that exceeded a limit."""
        nameless: uint64_t = self.add_function("", "", Reason.TOO_LARGE)
        return self.add_scope(nameless, 0, self.strings.add(message), 0, 0)

    def add_row(
        self, address: uint64_t, scope: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> None:
        if not file or not line:  # a line needs a file, and a column needs a line
            line = column = 0
        row: cython.p_uint = cython.cast(cython.p_uint, self._row.data)
        is_same: cython.bint = (
            row[0] == scope and row[1] == file and row[2] == line and row[3] == column
        )
        if is_same and self._addresses.size > self._first_row:
            return
        row[0], row[1], row[2], row[3] = scope, file, line, column
        self._rows.copy(cython.cast(cython.p_char, row), self._row.length)
        self._addresses.push(address)

    def end_unit(self, number: int, explanation: Explanation | None) -> None:
        self._units[number] = UnitRows(self._first_row, self._addresses.size, explanation)
        self._first_row = self._addresses.size

    def abandon_unit(self, number: int, explanation: Explanation) -> None:
        """Drops the unit's rows, because lines would mislead if some inlined calls are missing."""
        self._addresses.resize(self._first_row)
        self._rows.size = self._row.length * self._first_row
        self.end_unit(number, explanation)

    def finish(self) -> bytes:
        columns = {
            "addresses": self._addresses.freeze(8),
            "rows": Column(self._rows.take(), 4),
            "scopes": Column(self._scopes.take(), 4),
        }
        return pack(self._units, columns | self.strings.columns())
