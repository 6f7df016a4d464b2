from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Column, Vector
from indexer.base.cursor cimport Cursor
from indexer.dwarf.abbrev cimport Abbreviations, Entry
from indexer.dwarf.forms cimport FormValue
from indexer.dwarf.ranges cimport Ranges
from indexer.dwarf.unit cimport Unit


cdef bint _cover(Vector ranges, Column addresses, Vector is_covered) except? -1
