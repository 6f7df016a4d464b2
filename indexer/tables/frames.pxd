cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column
from indexer.tables.strings cimport Strings

cdef uint64_t ROW_SCOPE, ROW_FILE, ROW_LINE, ROW_COLUMN, ROW_FIELDS
cdef uint64_t SCOPE_FUNCTION, SCOPE_LINKAGE_NAME, SCOPE_REASONS, SCOPE_CALLER
cdef uint64_t SCOPE_CALL_FILE, SCOPE_CALL_LINE, SCOPE_CALL_COLUMN, SCOPE_FIELDS


@cython.final
cdef class FrameTable:
    cdef readonly uint64_t size
    cdef readonly dict units
    cdef readonly Strings strings
    cdef readonly Column addresses
    cdef Column _rows, _scopes


@cython.final
cdef class FrameCursor:
    cdef readonly uint64_t scope, function, linkage_name, file, line, column, caller, reasons
    cdef FrameTable _table

    cpdef object at_row(self, FrameTable table, uint64_t row)
    cpdef bint to_caller(self) except? -1
    cdef object _enter(self, uint64_t scope)
