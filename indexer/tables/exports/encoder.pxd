cimport cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class Encoder:
    cdef readonly bytearray data
    cdef readonly list address_sites
    cdef readonly bint big_endian

    cpdef uint64_t size(self) except? <uint64_t>-1
    cpdef object u8(self, uint64_t value)
    cpdef object uint(self, uint64_t value, uint64_t width)
    cpdef object patch(self, uint64_t offset, uint64_t value, uint64_t width)
    cpdef object address(self, uint64_t value, uint64_t width)
    cpdef object uleb(self, uint64_t value)
    cpdef object sleb(self, int64_t value)
    cpdef object write(self, data)
    cpdef uint64_t open_length(self) except? <uint64_t>-1
    cpdef object close_length(self, uint64_t offset)
    cpdef bytes take(self)
