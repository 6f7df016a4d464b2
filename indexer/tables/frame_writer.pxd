cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column, Sink, Vector
from indexer.tables.strings cimport StringPool


@cython.final
cdef class FrameWriter:
    cdef readonly StringPool strings
    cdef Vector _addresses, _scope_reasons, names, linkage_names, reasons
    cdef Sink _rows, _scopes
    cdef Column _row, _scope
    cdef dict _units
    cdef uint64_t _first_row

    cpdef uint64_t add_function(self, str name, str linkage_name, uint64_t reasons) except? <uint64_t>-1
    cpdef uint64_t add_scope(
        self, uint64_t function, uint64_t caller, uint64_t file, uint64_t line, uint64_t column
    ) except? <uint64_t>-1
    cpdef object add_row(
        self, uint64_t address, uint64_t scope, uint64_t file, uint64_t line, uint64_t column
    )
