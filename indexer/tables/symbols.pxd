cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column
from indexer.base.spans cimport SpanBuilder, SpanMap
from indexer.tables.strings cimport Strings


@cython.final
cdef class SymbolTable:
    cdef readonly object layout, error, namer
    cdef readonly uint64_t size
    cdef readonly SpanMap code, spans
    cdef readonly Strings strings
    cdef readonly Column addresses, sizes, names, functions, linkage_names
    cdef Column _name_hashes, _by_name
    cdef dict _name_index
