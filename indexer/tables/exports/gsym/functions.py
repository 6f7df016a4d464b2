"""Turns rows of a frame table into GSYM's functions.

A function is its size and name, then a line table, a tree of inlined calls, and an end marker.
GSYM allows no holes in a function, so each contiguous part of ours becomes a function there.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.errors import LimitError
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.gsym.names import GsymNames
from indexer.tables.frames import FrameCursor, FrameTable
from indexer.tables.reasons import Reason

_LINE_TABLE = cython.declare(uint64_t, 1)
_INLINE_TREE = cython.declare(uint64_t, 2)

_SET_FILE = cython.declare(uint64_t, 1)
_ADVANCE_PC = cython.declare(uint64_t, 2)
_ADVANCE_LINE = cython.declare(uint64_t, 3)
_FIRST_SPECIAL = cython.declare(uint64_t, 4)
# A special opcode advances both address and line in one byte, if the line's step is in this range.
_LEAST_STEP = cython.declare(int64_t, -4)
_STEPS = cython.declare(int64_t, 14)

_TOO_LARGE = cython.declare(uint64_t, Reason.TOO_LARGE)

# The fields of a node in `_tree`. A node's number is the index of its first field, or 0 for none.
_NAME = cython.declare(uint64_t, 0)
_CALL_FILE = cython.declare(uint64_t, 1)
_CALL_LINE = cython.declare(uint64_t, 2)
_PARENT = cython.declare(uint64_t, 3)
_CHILD = cython.declare(uint64_t, 4)
_SIBLING = cython.declare(uint64_t, 5)
_FIRST_RANGE = cython.declare(uint64_t, 6)
_LAST_RANGE = cython.declare(uint64_t, 7)
_RANGE_COUNT = cython.declare(uint64_t, 8)
_FIELDS = cython.declare(uint64_t, 9)
_ROOT = cython.declare(uint64_t, 1)
# A link in `_chain` has a node's first three fields, and then its scope.
_SCOPE = cython.declare(uint64_t, 3)
_LINK_FIELDS = cython.declare(uint64_t, 4)
# A range in `_ranges` is its low address, then these two fields.
_HIGH = cython.declare(uint64_t, 1)
_NEXT_RANGE = cython.declare(uint64_t, 2)


class FunctionEncoder:
    """The function at `addresses[n]` lies at `offsets[n]` of `output`. They are not sorted."""

    def __init__(self, names: GsymNames, demangle: cython.bint) -> None:
        self.output = Encoder()
        self.addresses = Vector()
        self.offsets = Vector()
        self.reasons: uint64_t = 0
        self.limit_detail = ""  # the message of the first chain that exceeded a limit
        self._names = names
        self._demangle = demangle
        self._is_open = False
        self._frame = FrameCursor()
        self._lines = Encoder()
        self._chain = Vector()  # the links of the current row, innermost first
        self._tree = Vector()
        self._ranges = Vector()

    def add_symbol(self, low: uint64_t, high: uint64_t, name: uint64_t) -> None:
        self._begin(low, high, name)
        self.output.uint(0, 8)

    def use_table(self, table: FrameTable) -> None:
        self._table = table
        self._name_offsets = IntMap()
        self._file_numbers = IntMap()

    def add_rows(self, first: uint64_t, end: uint64_t, low: uint64_t, high: uint64_t) -> None:
        """Adds the addresses from `low` to `high`, which the rows from `first` to `end` cover."""
        row: uint64_t = self._table.addresses.rank(low, first, end) - 1
        while low < high:
            stop: uint64_t = min(self._table.addresses.at(row + 1), high) if row + 1 < end else high
            self._add_row(row, low, stop)
            low = stop
            row += 1
        self._close()

    def _add_row(self, row: uint64_t, low: uint64_t, high: uint64_t) -> None:
        frame: FrameCursor = self._frame
        frame.at_row(self._table, row)
        self.reasons |= frame.reasons
        if frame.reasons & _TOO_LARGE:
            self.limit_detail = self.limit_detail or frame.limit_detail()
        if frame.reasons & _TOO_LARGE or (not frame.scope and not frame.file):
            self._close()
            return
        file: uint64_t = self._file_number(frame.file)
        line: uint64_t = frame.line
        chain: Vector = self._chain
        chain.size = 0
        is_inlined: cython.bint = True
        while is_inlined:
            scope: uint64_t = frame.scope
            chain.push(self._name())
            is_inlined = frame.to_caller()
            chain.push(self._file_number(frame.file) if is_inlined else 0)
            chain.push(frame.line if is_inlined else 0)
            chain.push(scope)
        if not self._is_open or frame.scope != self._scope:
            self._close()
            self._open(frame.scope, low)
        self._end: uint64_t = high
        self._add_line(low, file, line)
        link: uint64_t = chain.size
        node: uint64_t = 0
        while link:
            link -= _LINK_FIELDS
            node = self._nodes.get(chain.data[link + _SCOPE]) or self._new_node(link, node)
            self._cover(node, low, high)

    def _name(self) -> uint64_t:
        string: uint64_t = self._frame.function
        if self._frame.linkage_name and not self._demangle:
            string = self._frame.linkage_name
        if not self._name_offsets.get(string):
            self._name_offsets.put(string, self._names.string(self._table.strings.text(string)))
        return self._name_offsets.get(string)

    def _file_number(self, string: uint64_t) -> uint64_t:
        if not self._file_numbers.get(string):
            self._file_numbers.put(string, self._names.file(self._table.strings.text(string)))
        return self._file_numbers.get(string)

    def _open(self, scope: uint64_t, low: uint64_t) -> None:
        self._is_open = True
        self._scope: uint64_t = scope
        self._start: uint64_t = low
        self._address: uint64_t = low
        self._nodes = IntMap()
        self._tree.resize(_ROOT)
        self._ranges.resize(1)

    def _add_line(self, address: uint64_t, file: uint64_t, line: uint64_t) -> None:
        lines: Encoder = self._lines
        if address == self._start:
            lines.sleb(_LEAST_STEP)
            lines.sleb(_LEAST_STEP + _STEPS - 1)
            lines.uleb(line)
            self._file: uint64_t = 1
            self._line: uint64_t = line
        elif file == self._file and line == self._line:
            return  # only the column or the scope differs
        if file != self._file:
            lines.u8(_SET_FILE)
            lines.uleb(file)
        step: int64_t = cython.cast(int64_t, line - self._line)
        advance: uint64_t = address - self._address
        special: uint64_t = _FIRST_SPECIAL + (step - _LEAST_STEP) + advance * _STEPS
        if 0 <= step - _LEAST_STEP < _STEPS and advance < 256 and special < 256:
            lines.u8(special)
        else:
            if step:
                lines.u8(_ADVANCE_LINE)
                lines.sleb(step)
            lines.u8(_ADVANCE_PC)
            lines.uleb(advance)
        self._address, self._file, self._line = address, file, line

    def _new_node(self, link: uint64_t, parent: uint64_t) -> uint64_t:
        tree: Vector = self._tree
        node: uint64_t = tree.size
        while tree.size < node + _FIELDS:
            tree.push(0)
        tree.put(node + _NAME, self._chain.at(link + _NAME))
        tree.put(node + _CALL_FILE, self._chain.at(link + _CALL_FILE))
        tree.put(node + _CALL_LINE, self._chain.at(link + _CALL_LINE))
        tree.put(node + _PARENT, parent)
        if parent:
            tree.put(node + _SIBLING, tree.at(parent + _CHILD))
            tree.put(parent + _CHILD, node)
        self._nodes.put(self._chain.at(link + _SCOPE), node)
        return node

    def _cover(self, node: uint64_t, low: uint64_t, high: uint64_t) -> None:
        tree: Vector = self._tree
        ranges: Vector = self._ranges
        last: uint64_t = tree.at(node + _LAST_RANGE)
        if last and ranges.at(last + _HIGH) == low:
            ranges.put(last + _HIGH, high)
            return
        if last:
            ranges.put(last + _NEXT_RANGE, ranges.size)
        else:
            tree.put(node + _FIRST_RANGE, ranges.size)
        tree.put(node + _LAST_RANGE, ranges.size)
        tree.put(node + _RANGE_COUNT, tree.at(node + _RANGE_COUNT) + 1)
        ranges.push(low)
        ranges.push(high)
        ranges.push(0)

    def _begin(self, low: uint64_t, high: uint64_t, name: uint64_t) -> None:
        if (high - low) >> 32:
            raise LimitError(f"the function at {low:#x} is larger than GSYM allows, 4 GiB")
        while self.output.size() & 3:
            self.output.u8(0)
        self.addresses.push(low)
        self.offsets.push(self.output.size())
        self.output.uint(high - low, 4)
        self.output.uint(name, 4)

    def _close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        output: Encoder = self.output
        self._begin(self._start, self._end, self._tree.at(_ROOT + _NAME))
        self._lines.u8(0)
        output.uint(_LINE_TABLE, 4)
        output.uint(self._lines.size(), 4)
        output.write(self._lines.take())
        if self._tree.at(_ROOT + _CHILD):
            output.uint(_INLINE_TREE, 4)
            length: uint64_t = output.open_length()
            self._write_tree()
            output.close_length(length)
        output.uint(0, 8)

    def _write_tree(self) -> None:
        # This avoids recursion, because the input decides how deep the tree is.
        tree: Vector = self._tree
        node: uint64_t = _ROOT
        while node:
            self._write_node(node)
            if tree.at(node + _CHILD):
                node = tree.at(node + _CHILD)
                continue
            while node != _ROOT and not tree.at(node + _SIBLING):
                self.output.u8(0)  # a count of 0 ranges ends the parent's children
                node = tree.at(node + _PARENT)
            node = tree.at(node + _SIBLING)

    def _write_node(self, node: uint64_t) -> None:
        tree: Vector = self._tree
        ranges: Vector = self._ranges
        parent: uint64_t = tree.at(node + _PARENT)
        base: uint64_t = ranges.at(tree.at(parent + _FIRST_RANGE)) if parent else self._start
        self.output.uleb(tree.at(node + _RANGE_COUNT))
        at: uint64_t = tree.at(node + _FIRST_RANGE)
        while at:
            self.output.uleb(ranges.at(at) - base)
            self.output.uleb(ranges.at(at + _HIGH) - ranges.at(at))
            at = ranges.at(at + _NEXT_RANGE)
        self.output.u8(tree.at(node + _CHILD) != 0)
        self.output.uint(tree.at(node + _NAME), 4)
        self.output.uleb(tree.at(node + _CALL_FILE))
        self.output.uleb(tree.at(node + _CALL_LINE))
