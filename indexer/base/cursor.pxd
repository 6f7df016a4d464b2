cimport cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class Cursor:
    cdef readonly object source
    cdef readonly str label
    cdef readonly bint big_endian
    cdef readonly uint64_t pos, end
    cdef object _view
    cdef unsigned char* _data
    cdef uint64_t _page_start, _page_end, _readable_end

    cpdef object error(self, str problem)
    cpdef Cursor fork(self, uint64_t offset)
    cpdef object seek(self, uint64_t offset)
    cpdef object narrow(self, uint64_t length)
    cpdef object skip(self, uint64_t length)
    cdef object _load(self, uint64_t length)
    cpdef uint64_t u8(self) except? <uint64_t>-1
    cpdef uint64_t uint(self, uint64_t width) except? <uint64_t>-1
    cpdef int64_t sint(self, uint64_t width) except? <int64_t>-1
    cpdef uint64_t uleb(self) except? <uint64_t>-1
    cpdef int64_t sleb(self) except? <int64_t>-1
    cpdef bytes take(self, uint64_t length)
    cpdef object skip_string(self)
    cpdef bytes string(self)
    cpdef uint64_t enter_unit(self) except? <uint64_t>-1
