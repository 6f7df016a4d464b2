"""Writes the table that `frames.py` reads, for any resolver."""

import cython
from cython.cimports.indexer.tables.frames import ROW_FIELDS, SCOPE_FIELDS, SCOPE_REASONS
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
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
        self.reasons = Vector((0,))
        self._addresses = Vector()
        self._rows = Vector()
        self._scopes = Vector((0, 0, Reason.NO_SYMBOL, 0, 0, 0, 0))  # scope 0 has no function
        self._units: dict[int, UnitRows] = {}
        self._first_row: uint64_t = 0

    def add_function(self, name: str, linkage_name: str, reasons: uint64_t) -> uint64_t:
        self.names.push(self.strings.add(name))
        self.linkage_names.push(self.strings.add(linkage_name))
        self.reasons.push(reasons)
        return self.names.size - 1

    def add_scope(
        self, function: uint64_t, caller: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> uint64_t:
        """Adds a function, or a call of it that is inlined into `caller` at the given place."""
        scopes: Vector = self._scopes
        inherited: uint64_t = scopes.at(SCOPE_FIELDS * caller + SCOPE_REASONS) if caller else 0
        scopes.push(self.names.at(function))
        scopes.push(self.linkage_names.at(function))
        scopes.push(self.reasons.at(function) | inherited)
        scopes.push(caller)
        scopes.push(file)
        scopes.push(line if file else 0)
        scopes.push(column if file and line else 0)
        return scopes.size // SCOPE_FIELDS - 1

    def add_over_limit(self, message: str) -> int:
        """Adds the scope that stands in for a chain that exceeded a limit."""
        nameless: uint64_t = self.add_function("", "", Reason.TOO_LARGE)
        return self.add_scope(nameless, 0, self.strings.add(message), 0, 0)

    def add_row(
        self, address: uint64_t, scope: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> None:
        rows: Vector = self._rows
        if not file or not line:  # a line needs a file, and a column needs a line
            line = column = 0
        if self._addresses.size > self._first_row:
            last: cython.p_ulonglong = rows.data + (rows.size - ROW_FIELDS)
            if last[0] == scope and last[1] == file and last[2] == line and last[3] == column:
                return
        self._addresses.push(address)
        rows.push(scope)
        rows.push(file)
        rows.push(line)
        rows.push(column)

    def end_unit(self, number: int, explanation: Explanation | None) -> None:
        self._units[number] = UnitRows(self._first_row, self._addresses.size, explanation)
        self._first_row = self._addresses.size

    def abandon_unit(self, number: int, explanation: Explanation) -> None:
        """Drops the unit's rows, because lines would mislead if some inlined calls are missing."""
        self._addresses.resize(self._first_row)
        self._rows.resize(ROW_FIELDS * self._first_row)
        self.end_unit(number, explanation)

    def finish(self) -> bytes:
        columns = {
            "addresses": self._addresses.freeze(8),
            "rows": self._rows.freeze(4),
            "scopes": self._scopes.freeze(4),
        }
        return pack(self._units, columns | self.strings.columns())
