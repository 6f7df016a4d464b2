cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Vector
from indexer.base.cursor cimport Cursor
from indexer.base.spans cimport SpanMap
from indexer.dwarf.abbrev cimport Abbreviations, Entry
from indexer.dwarf.forms cimport Encoding, FormValue
from indexer.dwarf.ranges cimport Ranges
from indexer.dwarf.unit cimport Unit
from indexer.tables.exports.encoder cimport Encoder


@cython.final
cdef class Copy:
    cdef public uint64_t tag, parent, offset
    cdef public object low_pc
    cdef public bytes attributes, values
    cdef public list references


@cython.final
cdef class UnitEntries:
    cdef readonly dict kept
    cdef readonly list seeds
    cdef readonly bint names_files
    cdef Unit _unit
    cdef object _output
    cdef Ranges _ranges
    cdef Vector _offsets, _parents, _has_code
    cdef Entry _entry
    cdef FormValue _low_pc, _high_pc, _range_list
    cdef list _strings, _numbers, _flags, _references
    cdef Encoder _attributes, _values

    cdef object _walk(self, bint with_code)
    cpdef uint64_t position(self, uint64_t offset) except? <uint64_t>-1
    cpdef Copy copy(self, uint64_t position)
    cdef object _declare(self, uint64_t name, uint64_t form)
    cdef object _copy_addresses(self, Copy copy)
    cdef object _copy_string(self, uint64_t name, FormValue value)
