cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.spans cimport SpanBuilder, SpanMap
from indexer.tables.frames cimport FrameCursor, FrameTable
from indexer.tables.symbols cimport SymbolTable
from symserver.symbolize.query cimport Query


@cython.final
cdef class SpanFinder:
    cdef SpanMap _spans
    cdef uint64_t _start, _size, _owner

    cdef inline uint64_t find(self, uint64_t address) except? <uint64_t>-1


@cython.final
cdef class Batch:
    cdef readonly Query query
    cdef readonly SymbolTable symbols
    cdef readonly list units
    cdef readonly uint64_t size
    cdef readonly Vector asked, targets, order
    cdef Vector _rows_ahead, _symbols_ahead
    cdef uint64_t _ahead_from, _last_row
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
    cdef object _assign_units(self, SpanFinder units)
    cdef object read_ahead(self, uint64_t first, uint64_t end)
    cdef inline bint _has_rows(self, uint64_t position) noexcept
    cdef uint64_t _find_row(self, uint64_t position) except? <uint64_t>-1
    cpdef object look_up(self, uint64_t position, bint with_symbol)
