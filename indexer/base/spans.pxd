cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column, Vector


@cython.final
cdef class SpanMap:
    cdef readonly Column starts, owners

    cpdef uint64_t position(self, uint64_t address) except? <uint64_t>-1
    cpdef uint64_t owner(self, uint64_t position) except? <uint64_t>-1
    cpdef uint64_t end(self, uint64_t position) except? <uint64_t>-1
    cpdef uint64_t find(self, uint64_t address) except? <uint64_t>-1


@cython.final
cdef class SpanBuilder:
    cdef Vector _lows, _highs, _owners, _heap

    cpdef object add(self, uint64_t low, uint64_t high, uint64_t owner)
    cdef object _heap_push(self, uint64_t claim)
    cdef object _heap_pop(self)
    cpdef SpanMap build(self)
