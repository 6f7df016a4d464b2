cimport cython
from libc.stdint cimport uint64_t

from indexer.base.arrays cimport IntMap, Vector
from indexer.base.cursor cimport Cursor


@cython.final
cdef class AddressMemo:
    cdef object _find
    cdef IntMap _places
    cdef list _found

    cdef object at(self, uint64_t address)


@cython.final
cdef class FrameMemo:
    cdef AddressMemo _at_pc, _at_return_address

    cdef object at(self, bint is_return, uint64_t address)


@cython.final
cdef class Step:
    cdef readonly object special
    cdef public object row, trampoline, choose, stopped
    cdef readonly Vector saved
    cdef public uint64_t cfa_register, cfa_offset, return_column, return_mask
    cdef public bint is_code, is_guess, is_signal_frame, preserves_registers
    cdef public bint is_last, switches_stack, resumes_caller


@cython.final
cdef class ThreadCursor:
    cdef readonly object architecture
    cdef readonly uint64_t word_size, word_mask, pc, sp, floor
    cdef Cursor _memory
    cdef Vector _registers
    cdef uint64_t _base, _count, _data_mask

    cpdef bint knows(self, uint64_t number) except -1
    cdef object _restore(self, uint64_t number)
    cpdef uint64_t get(self, uint64_t number) except? <uint64_t>-1
    cpdef object put(self, uint64_t number, uint64_t value)
    cdef object _set(self, uint64_t number, uint64_t content, uint64_t state)
    cpdef object forget(self, uint64_t number)
    cpdef uint64_t load(self, uint64_t address, uint64_t size) except? <uint64_t>-1
    cdef uint64_t _offset_of(self, uint64_t address, uint64_t size) except? <uint64_t>-1
    cdef object take(self, Step step)
