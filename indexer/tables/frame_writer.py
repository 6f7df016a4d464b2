"""Writes the table that `frames.py` reads, from whatever source knows the frames."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from indexer.tables.frames import UnitRows
from indexer.tables.pack import pack
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.strings import StringPool


class FrameWriter:
    """Takes each unit's rows in the order of their addresses, then `end_unit`."""

    def __init__(self) -> None:
        self.strings = StringPool()
        self.functions = Vector((0, 0, 0))  # triples of name, linkage name and gaps
        self._addresses = Vector()
        self._rows = Vector()
        self._scopes = Vector((0, 0, Reason.NO_SYMBOL, 0, 0, 0, 0))
        self._units: dict[int, UnitRows] = {}
        self._first_row: uint64_t = 0

    def add_function(self, name: str, linkage_name: str, gaps: uint64_t) -> uint64_t:
        self.functions.push(self.strings.add(name))
        self.functions.push(self.strings.add(linkage_name))
        self.functions.push(gaps)
        return self.functions.size // 3 - 1

    def add_scope(
        self, function: uint64_t, caller: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> uint64_t:
        """A function, or with a `caller` a call that is inlined at that place."""
        scopes: Vector = self._scopes
        inherited: uint64_t = scopes.at(7 * caller + 2) if caller else 0
        scopes.push(self.functions.at(3 * function))
        scopes.push(self.functions.at(3 * function + 1))
        scopes.push(self.functions.at(3 * function + 2) | inherited)
        scopes.push(caller)
        scopes.push(file)
        scopes.push(line if file else 0)
        scopes.push(column if file and line else 0)
        return scopes.size // 7 - 1

    def add_refusal(self, reason: str) -> int:
        """The scope for addresses whose chain is past a limit."""
        nameless: uint64_t = self.add_function("", "", Reason.TOO_LARGE)
        return self.add_scope(nameless, 0, self.strings.add(reason), 0, 0)

    def add_row(
        self, address: uint64_t, scope: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> None:
        rows: Vector = self._rows
        if not file or not line:  # neither means anything without the one before it
            line = column = 0
        if self._addresses.size > self._first_row:
            last: cython.p_ulonglong = rows.data + (rows.size - 4)
            if last[0] == scope and last[1] == file and last[2] == line and last[3] == column:
                return
        self._addresses.push(address)
        rows.push(scope)
        rows.push(file)
        rows.push(line)
        rows.push(column)

    def end_unit(self, number: int, problem: Explanation | None) -> None:
        self._units[number] = UnitRows(self._first_row, self._addresses.size, problem)
        self._first_row = self._addresses.size

    def abandon_unit(self, number: int, problem: Explanation) -> None:
        """Without all its inlined calls a unit's lines mislead, so it keeps no rows at all."""
        self._addresses.resize(self._first_row)
        self._rows.resize(4 * self._first_row)
        self.end_unit(number, problem)

    def finish(self) -> bytes:
        columns = {
            "addresses": self._addresses.freeze(8),
            "rows": self._rows.freeze(4),
            "scopes": self._scopes.freeze(4),
        }
        return pack(self._units, columns | self.strings.columns())
