cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Vector


@cython.final
cdef class Query:
    cdef readonly str build_id
    cdef readonly object module
    cdef readonly Vector addresses, steps_back
    cdef readonly dict symbols


cdef bint _append(Vector numbers, object value) except -1
