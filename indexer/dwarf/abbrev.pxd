cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.cursor cimport Cursor
from indexer.dwarf.forms cimport Encoding, FormValue


@cython.final
cdef class Entry:
    cdef IntMap slots
    cdef list values

    cpdef FormValue want(self, names)


@cython.final
cdef class Abbreviations:
    cdef Encoding _encoding
    cdef Vector tags, children, _first_attribute, _names, _forms, _constants, _first_step, _steps
    cdef IntMap _by_code
    cdef FormValue _ignored
    cdef Vector fixed_sizes
    cdef uint64_t numbered

    cdef object _parse_attributes(self, Cursor cursor)
    cdef uint64_t find(self, Cursor cursor, uint64_t code) except? <uint64_t>-1
    cdef object skip(self, Cursor cursor, uint64_t abbreviation)
    cdef object read(self, Cursor cursor, uint64_t abbreviation, Entry entry)
    cpdef Vector having(self, names)
