"""The loop from frame to frame, and the one kind of step that nearly every frame takes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.arch.model import SignalTrampoline, UnwindableArchitecture
from indexer.base.arrays import IntMap, Vector
from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from indexer.dwarf.cfi.rows import Row
from symserver.unwind.stack import StopError, UnwoundStack

# This is twice as many frames as fit in the usual stack of 8 MiB.
_MOST_FRAMES = cython.declare(uint64_t, 1 << 20)
# A frame takes at least a word of stack, except for a few such as a leaf with a link register.
_FRAMES_WITHOUT_STACK = cython.declare(uint64_t, 16)
# A frame saves about five registers, and its callers seldom need any. So a step only notes where
# each one is saved, and it is read from there if someone asks for it.
_UNKNOWN = cython.declare(uint64_t, 0)
_KNOWN = cython.declare(uint64_t, 1)
_SAVED = cython.declare(uint64_t, 2)
_MOST_REMEMBERED = cython.declare(uint64_t, 200_000)


class AddressMemo:
    """Remembers what `find` gives for each address. A dict would take longer than a frame does."""

    def __init__(self, find: Callable[[int], Any]) -> None:
        self._find = find
        self._places = IntMap()  # in `_found`, counted from 1
        self._found: list[Any] = []

    def at(self, address: uint64_t) -> Any:
        place: uint64_t = self._places.get(address)
        if place:
            return self._found[place - 1]
        found = self._find(address)
        if self._places.size >= _MOST_REMEMBERED:
            self._places.clear()
            self._found.clear()
        self._found.append(found)
        self._places.put(address, len(self._found))
        return found


class FrameMemo:
    """Remembers what `find(is_return, address)` gives for each frame of many stacks."""

    def __init__(self, find: Callable[[bool, int], Any]) -> None:
        self._at_pc = AddressMemo(partial(find, False))
        self._at_return_address = AddressMemo(partial(find, True))

    def at(self, is_return: cython.bint, address: uint64_t) -> Any:
        return self._at_return_address.at(address) if is_return else self._at_pc.at(address)

    def of_frames(self, stack: Any) -> list[Any]:
        """Takes an UnwoundStack."""
        addresses: list[int] = stack.addresses
        are_returns: list[bool] = stack.is_return_address
        return [self.at(are_returns[n], addresses[n]) for n in range(len(addresses))]


class Step:
    """How to get from the frame at one address to its caller's.

    In the common case the CFA (the caller's stack pointer) is a register plus an offset, and
    `saved` lists pairs of a register's number and the offset from the CFA where it was saved.
    Any other step has a `special` function, which moves the ThreadCursor itself, or `is_last`.
    """

    def __init__(self, special: Callable[["ThreadCursor"], None] | None = None) -> None:
        self.special = special
        self.cfa_register: uint64_t = 0
        self.cfa_offset: uint64_t = 0
        self.saved = Vector()
        self.return_column: uint64_t = 0
        self.return_mask: uint64_t = ~cython.cast(uint64_t, 0)  # clears a pointer's signature
        self.is_last: cython.bint = False
        self.stopped: str | None = None  # why it is the last, unless it is the outermost frame's
        self.is_code: cython.bint = True
        self.is_guess: cython.bint = False
        self.is_signal_frame: cython.bint = False
        self.switches_stack: cython.bint = False  # the caller's frame may lie anywhere
        self.resumes_caller: cython.bint = False  # the caller's address does not follow a call
        # Where the thread's state decides what is right, this gives the step to take instead.
        self.choose: Callable[[ThreadCursor], Step | None] | None = None
        # The rest serves only to find the caller's variables. `row` has the rules for the caller's
        # registers if `saved` does not have them all.
        self.row: Row | None = None
        self.trampoline: SignalTrampoline | None = None
        self.preserves_registers: cython.bint = False  # those that the psABI calls callee-saved


class ThreadCursor:
    """The registers of the frame that a walk has reached, and the memory that it may read."""

    def __init__(
        self,
        architecture: UnwindableArchitecture,
        places: list[tuple[int, int]],
        values: Sequence[int],
        memory: ByteSource,
        base: uint64_t,
    ) -> None:
        """`places` pairs each known register's DWARF number with its index in `values`.

        `base` is the address of the first byte of `memory`.
        """
        self.architecture = architecture
        self.word_size: uint64_t = architecture.word_size
        self.word_mask: uint64_t = ~cython.cast(uint64_t, 0) >> (64 - 8 * self.word_size)
        self.pc: uint64_t = architecture.pc
        self.sp: uint64_t = architecture.sp
        self.floor: uint64_t = 0  # the stack pointer, or a lower bound for it if it is unknown
        self._memory = Cursor(memory, "memory")
        self._data_mask: uint64_t = self.word_mask & architecture.data_mask
        self._base: uint64_t = base & self._data_mask
        names: dict[int, str] = architecture.tracked
        self._count: uint64_t = next(reversed(names)) + 1  # the last number is the highest
        # Each DWARF number has two items: the register's value or its address, and its state.
        self._registers = Vector()
        self._registers.resize(2 * self._count)
        number: uint64_t
        for number, place in places:
            self.put(number, values[place])

    def knows(self, number: uint64_t) -> cython.bint:
        if number >= self._count:
            return False
        if self._registers.data[2 * number + 1] == _SAVED:
            self._restore(number)
        state: uint64_t = self._registers.data[2 * number + 1]
        return state == _KNOWN

    def _restore(self, number: uint64_t) -> None:
        try:
            self.put(number, self.load(self._registers.data[2 * number], self.word_size))
        except StopError:
            self.forget(number)  # the walk stops only if it cannot do without this register

    def get(self, number: uint64_t) -> uint64_t:
        if not self.knows(number):
            raise StopError("missing_register")
        value: uint64_t = self._registers.data[2 * number]
        return value

    def put(self, number: uint64_t, value: uint64_t) -> None:
        self._set(number, value & self.word_mask, _KNOWN)
        if number == self.sp:
            self.floor = value & self.word_mask

    def _set(self, number: uint64_t, content: uint64_t, state: uint64_t) -> None:
        if number >= self._count:
            raise IndexError(f"register {number} is not tracked")
        self._registers.data[2 * number] = content
        self._registers.data[2 * number + 1] = state

    def forget(self, number: uint64_t) -> None:
        if number < self._count:
            self._registers.data[2 * number + 1] = _UNKNOWN

    def load(self, address: uint64_t, size: uint64_t) -> uint64_t:
        offset: uint64_t = self._offset_of(address, size)
        try:
            self._memory.seek(offset)
            return self._memory.uint(size)
        except MalformedError:  # a core's memory has holes
            raise StopError("stack_truncated") from None

    def read(self, address: int, size: int) -> bytes:
        try:
            self._memory.seek(self._offset_of(address & self.word_mask, size))
            return self._memory.take(size)
        except MalformedError:
            raise StopError("stack_truncated") from None

    def _offset_of(self, address: uint64_t, size: uint64_t) -> uint64_t:
        offset: uint64_t = (address & self._data_mask) - self._base
        if offset > self._memory.end or size > self._memory.end - offset:
            raise StopError("stack_truncated")
        return offset

    def take(self, step: Step) -> None:
        cfa: uint64_t = self.get(step.cfa_register) + step.cfa_offset
        pair: uint64_t
        for pair in range(step.saved.size // 2):
            number: uint64_t = step.saved.data[2 * pair]
            address: uint64_t = cfa + step.saved.data[2 * pair + 1]
            if number == step.return_column:
                self.put(number, self.load(address, self.word_size))
            else:
                self._set(number, address, _SAVED)
        self.put(self.pc, self.get(step.return_column) & step.return_mask)
        self.put(self.sp, cfa)


def walk(thread: ThreadCursor, steps: FrameMemo, visit: Any) -> UnwoundStack:
    """`visit`, unless it is None, is called with each frame's Step before that is taken."""
    addresses: list[int] = []
    are_returns: list[bool] = []
    guessed: list[int] = []
    signal_frames: list[int] = []
    interrupted_at: set[int] = set()
    most: uint64_t = thread._memory.end // thread.word_size + _FRAMES_WITHOUT_STACK
    most = min(most, _MOST_FRAMES)
    is_return: cython.bint = False
    link_register = thread.architecture.link_register
    count: uint64_t
    try:
        pc: uint64_t = thread.get(thread.pc)
        step: Step = steps.at(False, pc)
        for count in range(most):
            addresses.append(pc)
            if step.choose is not None:
                step = step.choose(thread) or step
            if visit is not None:
                visit(step)
            # A handler returns to the first instruction of its trampoline, which no call precedes.
            are_returns.append(is_return and not step.is_signal_frame)
            floor: uint64_t = thread.floor
            if step.is_signal_frame:
                signal_frames.append(count)
            if step.is_last:
                return UnwoundStack(addresses, are_returns, step.stopped, guessed, signal_frames)
            if step.special is None and thread.knows(thread.sp):
                thread.take(step)
            elif step.special is None:
                _take_from_frame_record(thread, step)
            else:
                step.special(thread)
            if step.is_signal_frame or step.switches_stack:  # a handler may have its own stack
                if thread.floor in interrupted_at:
                    raise StopError("stack_not_advancing")
                interrupted_at.add(thread.floor)
            elif thread.floor < floor or (thread.floor == floor and is_return):
                raise StopError("stack_not_advancing")
            is_return = not (step.is_signal_frame or step.resumes_caller)
            pc = thread.get(thread.pc)
            if is_return and link_register is not None:  # the call overwrote what it held
                thread.forget(link_register)
            following: Step = steps.at(is_return, pc)
            if is_return and not following.is_code:
                if not step.is_guess:
                    raise StopError("bad_return_address")
                raise StopError("no_unwind_info" if step.is_code else "outside_code")
            if step.is_guess and count + 1 < most:
                guessed.append(count + 1)
            step = following
        raise StopError("too_deep")
    except StopError as stop:
        return UnwoundStack(addresses, are_returns, stop.reason, guessed, signal_frames)


def _take_from_frame_record(thread: ThreadCursor, step: Step) -> None:
    """Takes a step when the stack pointer is unknown, as after following AArch64's frame pointer.

    The frame pointer points at the slot where this frame saved the previous one. The step says how
    far that slot is from the CFA, and the stack pointer follows from that.
    """
    frame_pointer: uint64_t = thread.architecture.frame_pointer
    pair: uint64_t
    if step.cfa_register == thread.sp and thread.floor:
        for pair in range(step.saved.size // 2):
            if step.saved.at(2 * pair) == frame_pointer:
                cfa: uint64_t = thread.get(frame_pointer) - step.saved.at(2 * pair + 1)
                thread.put(thread.sp, cfa - step.cfa_offset)
    thread.take(step)
