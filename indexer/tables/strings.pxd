cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column, Sink, Vector


@cython.final
cdef class StringPool:
    cdef dict _ids
    cdef Sink _data
    cdef Vector _ends

    cpdef uint64_t add(self, str text) except? <uint64_t>-1


@cython.final
cdef class Strings:
    cdef Column _data, _ends

    cdef uint64_t _length(self, uint64_t index) except? <uint64_t>-1
    cdef object write(self, uint64_t index, Sink sink)
    cdef uint64_t checksum(self, uint64_t index) except? <uint64_t>-1
    cdef bint equals(self, uint64_t index, Strings other, uint64_t other_index) except -1
    cpdef bytes literal(self, uint64_t index)
    cpdef str text(self, uint64_t index)
