cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Vector
from indexer.base.cursor cimport Cursor
from indexer.base.spans cimport SpanMap
from indexer.dwarf.forms cimport FormValue
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class Ranges:
    cdef readonly Vector found
    cdef bint _has_zero
    cdef uint64_t _total
    cdef Unit _unit
    cdef SpanMap _code
    cdef Cursor _lists

    cpdef Vector of(self, FormValue low_pc, FormValue high_pc, FormValue ranges)
    cpdef Vector of_unit(self)
    cpdef uint64_t doubtful_below(self) except? <uint64_t>-1
    cdef object _add(self, uint64_t low, uint64_t high)
    cdef object _read_pairs(self)
    cdef object _read_list(self)
