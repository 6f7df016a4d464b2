cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.spans cimport SpanBuilder, SpanMap
from indexer.dwarf.lines cimport LineTable
from indexer.dwarf.names cimport Declaration
from indexer.dwarf.scopes cimport Scopes
from indexer.tables.frame_writer cimport FrameWriter
from indexer.tables.symbols cimport SymbolTable


@cython.final
cdef class FrameBuilder:
    cdef SymbolTable _symbols
    cdef object _namer
    cdef FrameWriter _writer
    cdef dict _function_ids
    cdef IntMap _symbol_scopes, _over_limit
    cdef uint64_t _max_depth, _last_row
    cdef Scopes _source
    cdef LineTable _lines
    cdef Declaration _declaration
    cdef SpanMap _sequences
    cdef Vector _scope_ids, _depths, _file_ids, _chain
    cdef IntMap _origin_functions

    cdef SpanMap _map_sequences(self)
    cdef uint64_t _misfit(self, uint64_t sequence) except? <uint64_t>-1
    cdef object _add_range(self, uint64_t low, uint64_t high)
    cdef object _add_lines(self, uint64_t low, uint64_t high, uint64_t scope, uint64_t sequence)
    cdef uint64_t _file(self, uint64_t number) except? <uint64_t>-1
    cdef uint64_t _scope(self, uint64_t source) except? <uint64_t>-1
    cdef uint64_t _add_scope(self, uint64_t source) except? <uint64_t>-1
    cdef uint64_t _symbol_scope(self, uint64_t symbol) except? <uint64_t>-1
    cdef uint64_t _declared_function(self, uint64_t origin) except? <uint64_t>-1
    cdef uint64_t _outermost_function(self, uint64_t source) except? <uint64_t>-1
