cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap
from indexer.base.cursor cimport Cursor


@cython.final
cdef class FormValue:
    cdef readonly uint64_t kind, number

    cdef bint is_address(self) noexcept
    cdef bint is_list_index(self) noexcept
    cdef bint is_in_supplement(self) noexcept
    cdef uint64_t reference(self, uint64_t unit_offset) noexcept


@cython.final
cdef class Encoding:
    cdef readonly uint64_t version, address_size, offset_size
    cdef IntMap _codes

    cdef uint64_t code(self, Cursor cursor, uint64_t form) except? <uint64_t>-1
    cdef bint is_fixed(self, uint64_t code) noexcept
    cdef uint64_t width(self, uint64_t code) noexcept
    cdef object read(self, Cursor cursor, uint64_t code, FormValue value)


@cython.final
cdef class Pools:
    cdef uint64_t address_base, string_base
    cdef Encoding _encoding
    cdef Cursor _addresses, _strings, _line_strings, _string_offsets, _supplementary
    cdef bint _has_supplement

    cdef uint64_t address_at(self, uint64_t index) except? <uint64_t>-1
    cdef uint64_t address(self, FormValue value) except? <uint64_t>-1
    cdef bytes string(self, Cursor origin, FormValue value)
