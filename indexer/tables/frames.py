"""The table from addresses to inline chains, for any set of units.

    addresses   where each row starts; it ends where the next row of its unit starts
    rows        the innermost scope at those addresses, and their file, line and column
    scopes      a function, or a call of one that is inlined into another scope

Rows and scopes are runs of 32-bit fields, in which 0 means "none". Names and files are numbers of
strings. A scope's reasons include those of its callers. A scope with the reason `TOO_LARGE` stands
in for a chain that exceeded a limit: it has no function or caller, and its call's file is the
message that names the limit.
"""

import cython
import msgspec
from cython.cimports.indexer.tables.frames import prefetch
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Column
from indexer.base.source import Bytes
from indexer.tables.pack import unpack
from indexer.tables.reasons import Explanation
from indexer.tables.strings import Strings

# The place of each field, and then their count. frames.pxd declares these as C integers.
ROW_SCOPE, ROW_FILE, ROW_LINE, ROW_COLUMN, ROW_FIELDS = 0, 1, 2, 3, 4
SCOPE_FUNCTION, SCOPE_LINKAGE_NAME, SCOPE_REASONS, SCOPE_CALLER = 0, 1, 2, 3
SCOPE_CALL_FILE, SCOPE_CALL_LINE, SCOPE_CALL_COLUMN, SCOPE_FIELDS = 4, 5, 6, 7


def _record(column: Column, index: uint64_t, fields: uint64_t) -> cython.p_uint:
    """The fields of a row or of a scope."""
    if index >> 56 or 4 * fields * (index + 1) > column.length:
        raise IndexError(index)
    return cython.cast(cython.p_uint, column.data) + fields * index


@cython.cfunc
def _prefetch_record(column: Column, index: uint64_t, fields: uint64_t) -> None:
    """Asks for both ends, since a record may lie across two lines of the CPU's cache."""
    record: cython.p_uint = _record(column, index, fields)
    prefetch(record)
    prefetch(record + (fields - 1))


class UnitRows(msgspec.Struct, frozen=True, array_like=True):
    first: int
    end: int
    explanation: Explanation | None


class FrameTable:
    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        self.units, columns = unpack(data, dict[int, UnitRows])
        self.strings = Strings(columns)
        self.addresses = columns["addresses"]
        self._rows = columns["rows"]
        self._scopes = columns["scopes"]

    def find_row(
        self, address: uint64_t, first: uint64_t, end: uint64_t, near: uint64_t
    ) -> uint64_t:
        """Searches a unit's rows. It is quickest if the answer comes soon after the row `near`."""
        starts: cython.p_ulonglong = cython.cast(cython.p_ulonglong, self.addresses.data)
        if first <= near < end <= self.addresses.length // 8 and starts[near] <= address:
            stride: uint64_t = 16
            while near + stride < end and starts[near + stride] <= address:
                near += stride
                stride *= 2
            first, end = near, min(near + stride, end)
            if near + 256 < self.addresses.size:  # the next searches will come by here
                prefetch(starts + near + 128)
                prefetch(starts + near + 136)
                prefetch(starts + near + 144)
        row: uint64_t = self.addresses.rank(address, first, end) - 1
        _prefetch_record(self._rows, row, ROW_FIELDS)
        return row

    def prefetch_scope(self, row: uint64_t) -> None:
        scope: uint64_t = _record(self._rows, row, ROW_FIELDS)[ROW_SCOPE]
        _prefetch_record(self._scopes, scope, SCOPE_FIELDS)
        # A scope's callers were written before it, and mostly just before.
        _prefetch_record(self._scopes, scope - min(scope, 2), SCOPE_FIELDS)


class FrameCursor:
    """Walks a row's inline chain from the innermost frame outwards."""

    def at_row(self, table: FrameTable, row: uint64_t) -> None:
        fields: cython.p_uint = _record(table._rows, row, ROW_FIELDS)
        self._table = table
        self.file: uint64_t = fields[ROW_FILE]
        self.line: uint64_t = fields[ROW_LINE]
        self.column: uint64_t = fields[ROW_COLUMN]
        self._enter(fields[ROW_SCOPE])

    def to_caller(self) -> cython.bint:
        """Moves to the frame that this one is inlined into. Returns False if there is none."""
        if not self.caller:
            return False
        fields: cython.p_uint = _record(self._table._scopes, self.scope, SCOPE_FIELDS)
        self.file = fields[SCOPE_CALL_FILE]
        self.line = fields[SCOPE_CALL_LINE]
        self.column = fields[SCOPE_CALL_COLUMN]
        self._enter(self.caller)
        return True

    def limit_detail(self) -> str:
        """The message that names the limit, for a frame with the reason `TOO_LARGE`."""
        message: uint64_t = self._table._scopes.at(SCOPE_FIELDS * self.scope + SCOPE_CALL_FILE)
        return self._table.strings.text(message)

    def _enter(self, scope: uint64_t) -> None:
        fields: cython.p_uint = _record(self._table._scopes, scope, SCOPE_FIELDS)
        self.scope: uint64_t = scope
        self.function: uint64_t = fields[SCOPE_FUNCTION]
        self.linkage_name: uint64_t = fields[SCOPE_LINKAGE_NAME]
        self.reasons: uint64_t = fields[SCOPE_REASONS]
        self.caller: uint64_t = fields[SCOPE_CALLER]
