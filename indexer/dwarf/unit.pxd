cimport cython
from libc.stdint cimport uint64_t

from indexer.base.cursor cimport Cursor
from indexer.dwarf.abbrev cimport Abbreviations, Entry
from indexer.dwarf.forms cimport Encoding, Pools, FormValue


@cython.final
cdef class Unit:
    cdef readonly object sections, dwo_id, line_offset
    cdef readonly uint64_t offset, end, tag, ranges_base
    cdef readonly Encoding encoding
    cdef readonly Pools pools
    cdef readonly FormValue low_pc, high_pc, ranges
    cdef uint64_t root_offset, base_address, _split_ranges_base
    cdef Abbreviations abbreviations
    cdef Cursor cursor
    cdef FormValue _name, _directory, _dwo_name

    cdef uint64_t _read_header(self) except? <uint64_t>-1
    cdef object _read_root(self)
    cdef uint64_t read(self, uint64_t offset, Entry entry) except? <uint64_t>-1
    cdef bytes string(self, FormValue value)
