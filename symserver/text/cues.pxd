cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class CueFinder:
    cdef list _by_start


cdef int64_t _slot(str text, int64_t at) except -1
