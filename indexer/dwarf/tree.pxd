cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column, Vector
from indexer.base.cursor cimport Cursor
from indexer.dwarf.abbrev cimport Abbreviations
from indexer.dwarf.forms cimport Encoding, FormValue
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class Tree:
    cdef readonly Unit unit
    cdef readonly uint64_t root, base_address
    cdef Cursor _cursor
    cdef dict _length_widths
    cdef uint64_t _indirect, _signed
    cdef Column _starts
    cdef Vector _ends, _parents

    cdef object _attribute(self, uint64_t code, uint64_t implicit)
    cdef object _outline(self)
