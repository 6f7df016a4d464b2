cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Vector
from indexer.base.cursor cimport Cursor
from indexer.base.spans cimport SpanBuilder, SpanMap
from indexer.dwarf.abbrev cimport Abbreviations, Entry
from indexer.dwarf.forms cimport FormValue
from indexer.dwarf.ranges cimport Ranges
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class Scopes:
    cdef readonly Vector parents, offsets, origins, entry_points
    cdef readonly Vector call_files, call_lines, call_columns
    cdef readonly SpanMap spans
    cdef readonly bint has_discarded
    cdef SpanMap _symbols
    cdef uint64_t _doubtful_below
    cdef Unit _unit
    cdef Ranges _ranges
    cdef SpanBuilder _claims
    cdef Entry _entry
    cdef FormValue _low_pc, _high_pc, _range_list, _origin, _file, _line, _column

    cdef object _walk(self, uint64_t start, uint64_t stop)
    cdef bint _is_live(self, Vector ranges) except? -1
    cdef uint64_t _add(self, uint64_t offset, uint64_t parent) except? <uint64_t>-1
