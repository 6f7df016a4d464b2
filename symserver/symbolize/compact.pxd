cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Sink, Vector
from indexer.tables.frames cimport FrameCursor
from indexer.tables.strings cimport StringPool, Strings
from indexer.tables.symbols cimport SymbolTable
from symserver.symbolize.batch cimport Batch


@cython.final
cdef class Memo:
    cdef Strings strings
    cdef uint64_t number
    cdef IntMap string_ids


@cython.final
cdef class CompactEncoder:
    cdef Batch _batch
    cdef bint _demangle
    cdef dict _memos
    cdef list _memo_list
    cdef IntMap _string_ids
    cdef Memo _current
    cdef list _string_chunks
    cdef IntMap _frame_ids, _callers
    cdef Vector _frames, _chain, _fields, _known_strings
    cdef Sink _strings_json, _frames_json

    cdef Memo _memo(self, Strings strings)
    cdef uint64_t _string(self, Memo memo, uint64_t index) except? <uint64_t>-1
    cdef uint64_t _function(self, Memo memo, uint64_t function, uint64_t linkage_name) except? <uint64_t>-1
    cdef uint64_t _frame(
        self, uint64_t function, uint64_t file, uint64_t line, uint64_t column, uint64_t caller
    ) except? <uint64_t>-1
    cdef uint64_t _innermost(self) except? <uint64_t>-1
