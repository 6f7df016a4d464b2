cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.cursor cimport Cursor
from indexer.dwarf.forms cimport Encoding, FormValue
from indexer.dwarf.unit cimport Unit


@cython.final
cdef class FileTable:
    cdef Unit _unit
    cdef Cursor _cursor
    cdef Vector _directories, _files
    cdef IntMap _md5_offsets
    cdef FormValue _value
    cdef bytes _base

    cdef object _read_terminated(self, Vector entries, bint are_files)
    cdef object _read_described(self, Vector entries, Encoding encoding)
    cdef object read_file(self, Cursor cursor)
    cdef bytes _text(self, Vector entries, uint64_t index)
    cpdef uint64_t count(self) except? <uint64_t>-1
    cpdef bytes path(self, uint64_t index)
