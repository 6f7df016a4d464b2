cimport cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class Column:
    cdef readonly object buffer
    cdef readonly uint64_t size, width, length
    cdef void* data

    cpdef uint64_t at(self, uint64_t index) except? <uint64_t>-1
    cpdef uint64_t rank(self, uint64_t value, uint64_t first, uint64_t last) except? <uint64_t>-1


@cython.final
cdef class Vector:
    cdef readonly uint64_t size
    cdef unsigned long long* data
    cdef uint64_t _capacity

    cdef object _reserve(self, uint64_t capacity)
    cpdef object push(self, uint64_t value)
    cpdef uint64_t at(self, uint64_t index) except? <uint64_t>-1
    cpdef object put(self, uint64_t index, uint64_t value)
    cpdef object resize(self, uint64_t size)
    cpdef Vector order(self)
    cdef Vector pick(self, Vector positions)
    cpdef Column freeze(self, uint64_t width)


@cython.final
cdef class IntMap:
    cdef readonly uint64_t size
    cdef Vector _slots
    cdef uint64_t _bits

    cdef uint64_t _slot(self, uint64_t key) noexcept
    cpdef uint64_t get(self, uint64_t key) except? <uint64_t>-1
    cpdef object put(self, uint64_t key, uint64_t value)
    cdef object clear(self)


@cython.final
cdef class Sink:
    cdef readonly uint64_t size
    cdef char* _data
    cdef uint64_t _capacity

    cdef char* _extend(self, uint64_t length) except NULL
    cdef object copy(self, char* data, uint64_t length)
    cdef object write(self, bytes data)
    cdef object decimal(self, uint64_t value)
    cdef object signed_list(self, unsigned long long* values, uint64_t count)
    cdef object hexadecimal(self, uint64_t value)
    cpdef bytes take(self)


cdef uint64_t _digit_count(uint64_t value) noexcept
