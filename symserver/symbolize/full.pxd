cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Sink, Vector
from indexer.tables.frames cimport FrameCursor
from indexer.tables.strings cimport Strings
from indexer.tables.symbols cimport SymbolTable
from symserver.symbolize.batch cimport Batch


@cython.final
cdef class FullEncoder:
    cdef Batch _batch
    cdef Sink _sink
    cdef bint _demangle
    cdef dict _extras

    cdef object _result(self, uint64_t position)
    cdef object _symbol(self, uint64_t position)
    cdef object _frames(self, uint64_t position)
    cdef object _end_frame(self, uint64_t position, uint64_t depth, bint inlined)
    cdef object _names(self, Strings strings, uint64_t function, uint64_t linkage_name)
