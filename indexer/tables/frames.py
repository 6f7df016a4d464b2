"""The table from addresses to inline chains, for any set of units.

    addresses   where each row starts; it ends where the next row of its unit starts
    rows        scope, file, line, column
    scopes      function, linkage name, gaps, caller's scope, and the call's file, line and column

All but the addresses are 32-bit, and 0 is "none". Names and files index the strings. A scope's
gaps include those of its callers. A scope with the gap `TOO_LARGE` stands for a chain that was
refused. It has no function and no caller, and in place of the call's file the reason.
"""

import cython
import msgspec
from cython.cimports.libc.stdint import uint64_t

from indexer.base.source import Bytes
from indexer.tables.pack import unpack
from indexer.tables.reasons import Explanation
from indexer.tables.strings import Strings


class UnitRows(msgspec.Struct, frozen=True, array_like=True):
    first: int
    end: int
    problem: Explanation | None


class FrameTable:
    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        self.units, columns = unpack(data, dict[int, UnitRows])
        self.strings = Strings(columns)
        self.addresses = columns["addresses"]
        self._rows = columns["rows"]
        self._scopes = columns["scopes"]


class FrameCursor:
    """Walks a row's inline chain from the innermost frame outwards."""

    def at_row(self, table: FrameTable, row: uint64_t) -> None:
        self._table = table
        self.file: uint64_t = table._rows.at(4 * row + 1)
        self.line: uint64_t = table._rows.at(4 * row + 2)
        self.column: uint64_t = table._rows.at(4 * row + 3)
        self._enter(table._rows.at(4 * row))

    def to_caller(self) -> cython.bint:
        """Moves to the frame that this one is inlined into. False if there is none."""
        if not self.caller:
            return False
        self.file = self._table._scopes.at(7 * self.scope + 4)
        self.line = self._table._scopes.at(7 * self.scope + 5)
        self.column = self._table._scopes.at(7 * self.scope + 6)
        self._enter(self.caller)
        return True

    def refusal(self) -> str:
        """Why there is no chain, for a frame with the gap `TOO_LARGE`."""
        return self._table.strings.text(self._table._scopes.at(7 * self.scope + 4))

    def _enter(self, scope: uint64_t) -> None:
        self.scope: uint64_t = scope
        self.function: uint64_t = self._table._scopes.at(7 * scope)
        self.linkage_name: uint64_t = self._table._scopes.at(7 * scope + 1)
        self.gaps: uint64_t = self._table._scopes.at(7 * scope + 2)
        self.caller: uint64_t = self._table._scopes.at(7 * scope + 3)
