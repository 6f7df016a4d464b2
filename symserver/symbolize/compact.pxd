cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Sink, Vector
from indexer.tables.frames cimport prefetch
from indexer.tables.symbols cimport SymbolTable
from symserver.symbolize.batch cimport Batch
from symserver.symbolize.numbering cimport FrameNumbers, zeros


@cython.final
cdef class CompactEncoder:
    cdef Batch _batch
    cdef FrameNumbers _frames
    cdef bint _with_details
    cdef dict _hints
    cdef Vector _results, _reasons, _symbol_names, _symbol_offsets, _symbol_sizes

    cdef bytes _strings_as_json(self)
    cdef object _number(self, uint64_t first, uint64_t end)
    cdef uint64_t _innermost(self) except? <uint64_t>-1
    cdef object _note_details(self, uint64_t position, uint64_t target)
