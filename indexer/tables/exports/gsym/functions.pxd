cimport cython
from libc.stdint cimport int64_t, uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.tables.exports.encoder cimport Encoder
from indexer.tables.frames cimport FrameCursor, FrameTable


@cython.final
cdef class FunctionEncoder:
    cdef readonly str limit_detail
    cdef readonly Encoder output
    cdef readonly Vector addresses, offsets
    cdef readonly uint64_t reasons
    cdef object _names
    cdef bint _demangle, _is_open
    cdef FrameTable _table
    cdef FrameCursor _frame
    cdef IntMap _name_offsets, _file_numbers, _nodes
    cdef Encoder _lines
    cdef Vector _chain, _tree, _ranges
    cdef uint64_t _scope, _start, _end, _address, _file, _line

    cdef object _add_row(self, uint64_t row, uint64_t low, uint64_t high)
    cdef uint64_t _name(self) except? <uint64_t>-1
    cdef uint64_t _file_number(self, uint64_t string) except? <uint64_t>-1
    cdef object _open(self, uint64_t scope, uint64_t low)
    cdef object _add_line(self, uint64_t address, uint64_t file, uint64_t line)
    cdef uint64_t _new_node(self, uint64_t link, uint64_t parent) except? <uint64_t>-1
    cdef object _cover(self, uint64_t node, uint64_t low, uint64_t high)
    cdef object _begin(self, uint64_t low, uint64_t high, uint64_t name)
    cdef object _close(self)
    cdef object _write_tree(self)
    cdef object _write_node(self, uint64_t node)
