cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column
from indexer.tables.strings cimport Strings


@cython.final
cdef class FrameTable:
    cdef readonly uint64_t size
    cdef readonly dict units
    cdef readonly Strings strings
    cdef readonly Column addresses
    cdef Column _rows, _scopes


@cython.final
cdef class FrameCursor:
    cdef readonly uint64_t scope, function, linkage_name, file, line, column, caller, gaps
    cdef FrameTable _table

    cpdef object at_row(self, FrameTable table, uint64_t row)
    cpdef bint to_caller(self) except? -1
    cdef object _enter(self, uint64_t scope)
