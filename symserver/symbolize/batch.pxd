cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.spans cimport SpanBuilder, SpanMap
from indexer.tables.frames cimport FrameCursor, FrameTable
from indexer.tables.symbols cimport SymbolTable
from symserver.symbolize.query cimport Query


@cython.final
cdef class Batch:
    cdef readonly Query query
    cdef readonly SymbolTable symbols
    cdef readonly list units
    cdef readonly uint64_t size
    cdef readonly Vector asked, targets, order
    cdef Vector _rows_ahead, _symbols_ahead
    cdef Vector _slots, _outcomes, _first_rows, _end_rows, _unit_reasons
    cdef list _tables, _unit_details, _explanations
    cdef dict _slot_of
    cdef IntMap unknown
    cdef readonly dict ambiguous
    cdef str _missing_unit_detail, _missing_dwz_detail
    cdef readonly FrameCursor frame
    cdef readonly FrameTable table
    cdef readonly uint64_t reasons, symbol
    cdef readonly bint has_row
    cdef readonly str detail

    cdef object _place(self, windows)
    cdef object _assign_units(self, SpanMap units)
    cdef uint64_t _find_row(self, uint64_t position) except? <uint64_t>-1
    cpdef object look_up(self, uint64_t position, bint with_symbol)
