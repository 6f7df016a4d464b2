"""Runs a unit's line program (DWARF 5, section 6.2) into flat arrays."""

from cython.cimports.libc.stdint import int64_t, uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.base.spans import SpanMap
from indexer.dwarf.files import FileTable
from indexer.dwarf.forms import shared_encoding
from indexer.dwarf.unit import Unit


class LineTable:
    """Rows in four parallel vectors, and the live sequences that they form.

    A sequence has a start and an end address, and the rows from its `first_rows` entry to the
    next one's, whose addresses rise strictly. Of several rows at one address the last is kept,
    since the earlier ones mark statements that left no instruction.
    """

    def __init__(self, code: SpanMap) -> None:
        self._code = code
        self.addresses = Vector()
        self.file_numbers = Vector()
        self.lines = Vector()
        self.columns = Vector()
        self.starts = Vector()
        self.ends = Vector()
        self.first_rows = Vector((0,))
        self._first_row: uint64_t = 0
        self._has_files = False

    def read(self, unit: Unit) -> None:
        """Fills the table. If the program is damaged, the sequences before the damage stay."""
        if unit.line_offset is not None:
            self._run(self.read_header(unit))

    def read_header(self, unit: Unit) -> Cursor:
        """Reads the header into `files`, and returns a cursor at the start of the program."""
        cursor: Cursor = Cursor(unit.sections.line, ".debug_line", unit.sections.big_endian)
        cursor.seek(unit.line_offset or 0)
        offset_size: uint64_t = cursor.enter_unit()
        version: uint64_t = cursor.uint(2)
        if not 2 <= version <= 5:
            raise cursor.error(f"line program version {version} is not supported")
        if version == 5:
            cursor.skip(2)  # the sizes of an address and a segment selector
        header_size: uint64_t = cursor.uint(offset_size)
        program: Cursor = cursor.fork(cursor.pos)
        program.skip(header_size)
        self._instruction_size: uint64_t = cursor.u8()
        self._operations: uint64_t = cursor.u8() if version >= 4 else 1  # in one instruction
        self._version: uint64_t = version
        cursor.skip(1)  # default_is_stmt
        self._line_base: int64_t = cursor.sint(1)
        self._line_range: uint64_t = cursor.u8()
        self._opcode_base: uint64_t = cursor.u8()
        if self._line_range == 0 or self._opcode_base == 0:
            raise cursor.error("line_range or opcode_base is 0")
        self._operand_counts = cursor.take(self._opcode_base - 1)
        encoding = shared_encoding(version, unit.encoding.address_size, offset_size)
        self.files = FileTable(unit, cursor, encoding)
        self._has_files = True
        return program

    def file_count(self) -> uint64_t:
        return self.files.count() if self._has_files else 0

    def row_at(self, sequence: uint64_t, address: uint64_t) -> uint64_t:
        """The row that covers an address inside that sequence."""
        row: uint64_t = self.first_rows.at(sequence)
        count: uint64_t = self.first_rows.at(sequence + 1) - row
        while count > 1:
            half: uint64_t = count >> 1
            row += half if self.addresses.data[row + half] <= address else 0
            count -= half
        return row

    def _run(self, cursor: Cursor) -> None:
        address: uint64_t = 0
        file: uint64_t = 1
        line: uint64_t = 1
        column: uint64_t = 0
        self._op_index: uint64_t = 0
        while cursor.pos < cursor.end:
            opcode: uint64_t = cursor.u8()
            if opcode >= self._opcode_base:
                opcode -= self._opcode_base
                address += self._advance(opcode // self._line_range)
                line += self._line_base + opcode % self._line_range
                self._add_row(address, file, line, column)
            elif opcode == 5:  # set_column
                column = cursor.uleb()
            elif opcode == 1:  # copy
                self._add_row(address, file, line, column)
            elif opcode == 2:  # advance_pc
                address += self._advance(cursor.uleb())
            elif opcode == 3:  # advance_line
                line += cursor.sleb()
            elif opcode == 4:  # set_file
                file = cursor.uleb()
            elif opcode == 8:  # const_add_pc
                address += self._advance((255 - self._opcode_base) // self._line_range)
            elif opcode == 9:  # fixed_advance_pc
                address += cursor.uint(2)
                self._op_index = 0
            elif opcode == 0:
                length: uint64_t = cursor.uleb()
                start: uint64_t = cursor.pos
                extended: uint64_t = cursor.u8() if length else 0
                if extended == 1:  # end_sequence
                    self._end_sequence(address)
                    address, file, line, column = 0, 1, 1, 0
                    self._op_index = 0
                elif extended == 2:  # set_address
                    address = cursor.uint(length - 1)
                    self._op_index = 0
                elif extended == 3 and self._version < 5:  # define_file
                    self.files.read_file(cursor)
                cursor.seek(start)
                cursor.skip(length)
            else:  # flags that play no part in a lookup
                operands: uint64_t = self._operand_counts[opcode - 1]
                while operands:
                    cursor.uleb()
                    operands -= 1
        self._truncate(self._first_row)  # drop any rows that no end_sequence closed

    def _advance(self, operations: uint64_t) -> uint64_t:
        """Converts operations to bytes. Only VLIW has several operations in one instruction."""
        if self._operations <= 1:
            return self._instruction_size * operations
        operations += self._op_index
        self._op_index = operations % self._operations
        return self._instruction_size * (operations // self._operations)

    def _add_row(self, address: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t) -> None:
        size: uint64_t = self.addresses.size
        if size > self._first_row:
            last: uint64_t = self.addresses.data[size - 1]
            if address == last:
                self.file_numbers.data[size - 1] = file
                self.lines.data[size - 1] = line
                self.columns.data[size - 1] = column
                return
            if address < last:
                # Addresses must not fall, but those of code that was discarded to -1 wrap around.
                if not self._code.find(self.addresses.data[self._first_row]):
                    return
                self._end_sequence(last)
        self.addresses.push(address)
        self.file_numbers.push(file)
        self.lines.push(line)
        self.columns.push(column)

    def _end_sequence(self, end: uint64_t) -> None:
        size: uint64_t = self.addresses.size
        while size > self._first_row and self.addresses.data[size - 1] >= end:
            size -= 1
        if size > self._first_row and self._code.find(self.addresses.data[self._first_row]):
            self.starts.push(self.addresses.data[self._first_row])
            self.ends.push(end)
            self.first_rows.push(size)
            self._first_row = size
        self._truncate(self._first_row)

    def _truncate(self, size: uint64_t) -> None:
        self.addresses.size = self.file_numbers.size = self.lines.size = self.columns.size = size
