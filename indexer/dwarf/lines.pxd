cimport cython
from libc.stdint cimport int64_t, uint64_t

from indexer.base.arrays cimport Vector
from indexer.base.cursor cimport Cursor
from indexer.base.spans cimport SpanMap
from indexer.dwarf.files cimport FileTable
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class LineTable:
    cdef readonly FileTable files
    cdef readonly Vector addresses, file_numbers, lines, columns
    cdef readonly Vector starts, ends, first_rows
    cdef SpanMap _code
    cdef uint64_t _first_row, _instruction_size, _operations, _version, _line_range, _opcode_base
    cdef uint64_t _op_index
    cdef int64_t _line_base
    cdef bytes _operand_counts
    cdef bint _has_files

    cpdef uint64_t file_count(self) except? <uint64_t>-1
    cdef uint64_t row_at(self, uint64_t sequence, uint64_t address) except? <uint64_t>-1
    cdef object _run(self, Cursor cursor)
    cdef uint64_t _advance(self, uint64_t operations) noexcept
    cdef object _add_row(self, uint64_t address, uint64_t file, uint64_t line, uint64_t column)
    cdef object _end_sequence(self, uint64_t end)
    cdef object _truncate(self, uint64_t size)
