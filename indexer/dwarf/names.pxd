cimport cython
from libc.stdint cimport uint64_t

from indexer.dwarf.abbrev cimport Entry
from indexer.dwarf.forms cimport FormValue
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class Declaration:
    cdef readonly bytes name, linkage_name
    cdef readonly uint64_t line
    cdef readonly bint needs_supplement
    cdef uint64_t _max_depth
    cdef object _info
    cdef Unit _unit
    cdef Entry _entry
    cdef FormValue _name, _linkage_name, _line, _origin, _specification

    cpdef object read(self, uint64_t reference)
    cdef bytes _text(self, Unit unit, FormValue value)
