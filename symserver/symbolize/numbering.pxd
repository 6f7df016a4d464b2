cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport Sink, Vector
from indexer.tables.frames cimport FrameCursor
from indexer.tables.strings cimport Strings


@cython.final
cdef class HashIndex:
    cdef uint64_t size, _bits, _tag, _at
    cdef Vector _slots

    cdef inline uint64_t first(self, uint64_t hashed) noexcept
    cdef inline uint64_t next(self) noexcept
    cdef inline int add(self, uint64_t number) except -1
    cdef object clear(self)
    cdef object _grow(self)


@cython.final
cdef class RecentNumbers:
    cdef uint64_t _mask
    cdef Vector _pairs

    cdef inline uint64_t get(self, uint64_t key) noexcept
    cdef inline void put(self, uint64_t key, uint64_t number) noexcept


@cython.final
cdef class StringNumbers:
    cdef Vector keys
    cdef uint64_t table_key
    cdef HashIndex _by_content
    cdef RecentNumbers _by_key
    cdef list _tables
    cdef dict _table_keys
    cdef Strings _table

    cdef object use(self, Strings table)
    cdef inline uint64_t number(self, uint64_t index) except? <uint64_t>-1
    cdef uint64_t _number_by_content(self, uint64_t index) except? <uint64_t>-1
    cdef object write(self, uint64_t first, Sink sink)


@cython.final
cdef class FrameNumbers:
    cdef StringNumbers strings
    cdef bint with_linkage_names, keeps_all, _demangle
    cdef Sink json
    cdef Vector words, _chain, _row
    cdef uint64_t count, _forgotten, _dropped
    cdef HashIndex _by_content
    cdef RecentNumbers _callers

    cdef uint64_t of_symbol(self, Strings table, uint64_t function, uint64_t linkage_name) except? <uint64_t>-1
    cdef uint64_t of_chain(self, Strings table, FrameCursor frame) except? <uint64_t>-1
    cdef unsigned long long* row(self, uint64_t number) noexcept
    cdef uint64_t linkage_name_of(self, uint64_t number) noexcept
    cdef inline unsigned long long* _words_of(self, uint64_t number) noexcept
    cdef object _begin(self, Strings table)
    cdef inline uint64_t _function(self, uint64_t function, uint64_t linkage_name) except? <uint64_t>-1
    cdef inline uint64_t _linkage_name(self, uint64_t index) except? <uint64_t>-1
    cdef uint64_t _frame(self, uint64_t names, uint64_t place, uint64_t links) except? <uint64_t>-1


cpdef Vector zeros(uint64_t size)
