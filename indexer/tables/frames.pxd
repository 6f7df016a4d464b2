cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column
from indexer.tables.strings cimport Strings

cdef extern from *:
    # Has the CPU fetch this memory into its cache, without waiting for it.
    void prefetch "__builtin_prefetch" (const void* address) noexcept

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

    cdef uint64_t find_row(self, uint64_t address, uint64_t first, uint64_t end, uint64_t near) except? <uint64_t>-1
    cdef object prefetch_scope(self, uint64_t row)


@cython.final
cdef class FrameCursor:
    cdef readonly uint64_t scope, function, linkage_name, file, line, column, caller, reasons
    cdef FrameTable _table

    cpdef object at_row(self, FrameTable table, uint64_t row)
    cpdef bint to_caller(self) except? -1
    cdef object _enter(self, uint64_t scope)


cdef unsigned int* _record(Column column, uint64_t index, uint64_t fields) except NULL
