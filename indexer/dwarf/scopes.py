"""Walks a unit's entries for its functions and the calls inlined into them."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations, Entry
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.unit import Unit

_TAG_SUBPROGRAM = cython.declare(uint64_t, dw.TAG_SUBPROGRAM)
_TAG_INLINED_SUBROUTINE = cython.declare(uint64_t, dw.TAG_INLINED_SUBROUTINE)


class Scopes:
    """The functions and inlined calls, in parallel vectors from 1. A function's parent is 0.

    `spans` gives the innermost scope at each address. `offsets` are the scopes' own entries;
    `origins` are references (see `FormValue.reference`) to the entries that their names start from.
    """

    def __init__(
        self,
        unit: Unit,
        code: SpanMap,
        symbols: SpanMap,
        doubtful_below: uint64_t,
        parts: list[tuple[int, int]] | None = None,
    ) -> None:
        """Functions below `doubtful_below` (see `Ranges`) are checked against `symbols`.

        Given `parts`, it walks only those. Each is the offset of an entry, which is walked with
        its children, and an offset at which to stop at the latest.
        """
        self._unit = unit
        self._symbols = symbols
        self._ranges = Ranges(unit, code)
        self._doubtful_below = doubtful_below
        self.has_discarded = False
        self._claims = SpanBuilder()
        self.parents = Vector((0,))
        self.offsets = Vector((0,))
        self.origins = Vector((0,))
        self.entry_points = Vector((0,))
        self.call_files = Vector((0,))
        self.call_lines = Vector((0,))
        self.call_columns = Vector((0,))
        self._entry = Entry()
        self._low_pc = self._entry.want((dw.AT_LOW_PC,))
        self._high_pc = self._entry.want((dw.AT_HIGH_PC,))
        self._range_list = self._entry.want((dw.AT_RANGES,))
        self._origin = self._entry.want((dw.AT_ABSTRACT_ORIGIN,))
        self._file = self._entry.want((dw.AT_CALL_FILE,))
        self._line = self._entry.want((dw.AT_CALL_LINE,))
        self._column = self._entry.want((dw.AT_CALL_COLUMN,))
        for start, stop in [(unit.root_offset, unit.end)] if parts is None else parts:
            self._walk(start, stop)
        self.spans = self._claims.build()

    def _walk(self, start: uint64_t, stop: uint64_t) -> None:
        # Types are walked too: gcc's lambdas and Rust's methods have their code inside one.
        table: Abbreviations = self._unit.abbreviations
        cursor: Cursor = self._unit.cursor.fork(start)
        cursor.narrow(stop - start)
        enclosing: Vector = Vector()
        current: uint64_t = 0
        has_code: Vector = table.having((dw.AT_LOW_PC, dw.AT_RANGES))
        while cursor.pos < cursor.end:
            offset: uint64_t = cursor.pos
            code: uint64_t = cursor.uleb()
            if code == 0:
                if enclosing.size <= 1:
                    return
                enclosing.size -= 1
                current = enclosing.data[enclosing.size]
                continue
            abbreviation: uint64_t = (
                code - 1 if code <= table.numbered else table.find(cursor, code)
            )
            tag: uint64_t = table.tags.data[abbreviation]
            inner: uint64_t = 0 if tag == _TAG_SUBPROGRAM else current
            if (tag == _TAG_SUBPROGRAM and has_code.data[abbreviation]) or (
                tag == _TAG_INLINED_SUBROUTINE and current
            ):
                table.read(cursor, abbreviation, self._entry)
                inner = self._add(offset, inner)
            elif table.fixed_sizes.data[abbreviation]:
                cursor.skip(table.fixed_sizes.data[abbreviation] - 1)
            else:
                table.skip(cursor, abbreviation)
            if table.children.data[abbreviation]:
                enclosing.push(current)
                current = inner

    def _is_live(self, ranges: Vector) -> cython.bint:
        if ranges.size == 0:
            return False
        low: uint64_t = ranges.data[0]
        if low >= self._doubtful_below:
            return True
        # Discarded code may lie on top of live code, but then it does not match the symbols there.
        high: uint64_t = ranges.data[1]
        at: uint64_t = self._symbols.position(low)
        if not self._symbols.owner(at):
            return high <= self._symbols.end(at)
        return self._symbols.starts.at(at) == low and self._symbols.end(at) == high

    def _add(self, offset: uint64_t, parent: uint64_t) -> uint64_t:
        ranges: Vector = self._ranges.of(self._low_pc, self._high_pc, self._range_list)
        if parent == 0 and not self._is_live(ranges):
            self.has_discarded = True
            return 0  # the calls inside it are discarded too, wherever their ranges point
        scope: uint64_t = self.parents.size
        origin: uint64_t = self._origin.reference(self._unit.offset) if parent else 0
        self.parents.push(parent)
        self.offsets.push(offset)
        self.origins.push(origin or offset << 1)
        self.entry_points.push(ranges.data[0] if ranges.size else 0)
        self.call_files.push(self._file.number if self._file.kind else ~cython.cast(uint64_t, 0))
        self.call_lines.push(self._line.number)
        self.call_columns.push(self._column.number)
        at: uint64_t = 0
        while at < ranges.size:
            self._claims.add(ranges.data[at], ranges.data[at + 1], scope)
            at += 2
        return scope
