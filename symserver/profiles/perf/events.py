"""The layout of one event's records, as its `perf_event_attr` sets it. See perf_event_open(2)."""

import struct
from collections.abc import Iterator

import msgspec

_IP, _TID, _TIME, _ADDR, _READ, _CALLCHAIN, _ID, _CPU, _PERIOD, _STREAM_ID = (
    1 << bit for bit in range(10)
)
_RAW, _BRANCH_STACK, _REGS_USER, _STACK_USER = (1 << bit for bit in range(10, 14))
_IDENTIFIER = 1 << 16
_INHERIT, _EXCLUDE_USER, _EXCLUDE_KERNEL = 1 << 1, 1 << 4, 1 << 5
_FREQUENCY, _SAMPLE_ID_ALL, _HAS_CLOCK_ID, _WRITE_BACKWARD = 1 << 10, 1 << 18, 1 << 25, 1 << 27
_BRANCH_CALL_STACK, _BRANCH_HW_INDEX, _BRANCH_COUNTERS = 1 << 11, 1 << 17, 1 << 19
_READ_TIMES, _READ_ID, _READ_GROUP, _READ_PER_VALUE = 0b11, 0b100, 0b1000, 0b10100
AARCH64_LINK_REGISTER = 1 << 30  # in a mask of registers
# These 8-byte fields start a sample, in this order. The trailer's fields end all other records.
_SAMPLE_HEAD = (_IDENTIFIER, _IP, _TID, _TIME, _ADDR, _ID, _STREAM_ID, _CPU, _PERIOD)
_TRAILER = (_TID, _TIME, _ID, _STREAM_ID, _CPU, _IDENTIFIER)
_ATTRIBUTES = struct.Struct("<I4xQQQQQ24xQQ4xi")
_WORD = struct.Struct("<Q")
_KNOWN_NAMES = {(0, 0): "cycles", (0, 1): "instructions", (1, 0): "cpu-clock", (1, 1): "task-clock"}
_MODIFIERS = {_EXCLUDE_KERNEL: ":u", _EXCLUDE_USER: ":k"}


def word_at(data: memoryview | bytes, offset: int) -> int:
    value: int = _WORD.unpack_from(data, offset)[0]
    return value


class UserState(msgspec.Struct, gc=False):
    is_32_bit: bool
    registers: tuple[int, ...]  # one for each bit of the event's `register_mask`
    stack: memoryview


class Sample(msgspec.Struct, gc=False):
    ip: int | None
    pid: int
    tid: int
    time: int | None
    period: int
    chain: tuple[int, ...]
    user: UserState | None  # if the stack was saved, to be unwound
    link_register: int | None  # if it was not, and the processor may be AArch64


class Event:
    """Its methods take a record without its header, and raise struct.error if that is too short."""

    def __init__(self, attributes: bytes) -> None:
        fields = _ATTRIBUTES.unpack_from(attributes.ljust(_ATTRIBUTES.size, b"\0"))
        kind, config, period, self._fields, self._read_format, flags, self._branches = fields[:7]
        self.register_mask: int = fields[7]
        # This name stays only if the recording has lost perf's. The upper half of a hardware
        # event's `config` is the type of core, and those are counted together.
        known = _KNOWN_NAMES.get((kind, config & 0xFFFFFFFF), f"event-{kind}-{config:#x}")
        self.name = known + _MODIFIERS.get(flags & (_EXCLUDE_USER | _EXCLUDE_KERNEL), "")
        self.has_counts = bool(self._fields & _READ and self._read_format & _READ_ID)
        self.is_inherited = bool(flags & _INHERIT)
        self.is_written_backward = bool(flags & _WRITE_BACKWARD)
        self.has_branch_call_stacks = bool(self._branches & _BRANCH_CALL_STACK)
        self._period: int = 1 if flags & _FREQUENCY else period
        head = [field for field in _SAMPLE_HEAD if self._fields & field]
        self._head = struct.Struct(f"<{len(head)}Q")
        self._registers = struct.Struct(f"<{self.register_mask.bit_count()}Q")
        self._place = {field: place for place, field in enumerate(head)}
        has_trailer = flags & _SAMPLE_ID_ALL
        self._trailer = [field for field in _TRAILER if has_trailer and self._fields & field]
        self.has_times = _TIME in self._trailer
        self.clock_id: int | None = fields[8] if flags & _HAS_CLOCK_ID else None

    def id_of_sample(self, record: memoryview) -> int | None:
        place = self._place.get(_IDENTIFIER, self._place.get(_ID))
        return None if place is None else word_at(record, 8 * place)

    def thread_of_sample(self, record: memoryview) -> int:
        return word_at(record, 8 * self._place[_TID]) >> 32 if _TID in self._place else 0

    def id_of_other(self, record: memoryview) -> int | None:
        return self._from_trailer(record, _IDENTIFIER if self._fields & _IDENTIFIER else _ID)

    def time_of_other(self, record: memoryview) -> int | None:
        return self._from_trailer(record, _TIME)

    def _from_trailer(self, record: memoryview, field: int) -> int | None:
        if field not in self._trailer:
            return None
        return word_at(record, 8 * (self._trailer.index(field) - len(self._trailer)))

    def read_sample(self, record: memoryview) -> Sample:
        head, place, fields = self._head.unpack_from(record), self._place, self._fields
        at = self._head.size
        if fields & _READ:
            at += self._size_of_counts(record, at)
        chain: tuple[int, ...] = ()
        if fields & _CALLCHAIN:
            if length := word_at(record, at):
                chain = struct.unpack_from(f"<{length}Q", record, at + 8)
            at += 8 + 8 * len(chain)
        ids = head[place[_TID]] if fields & _TID else 0
        user = link_register = None
        if fields & _REGS_USER and fields & _STACK_USER:
            user = self._user_state(record, at)
        elif fields & _REGS_USER and self.register_mask & AARCH64_LINK_REGISTER:
            state = self._user_state(record, at)
            if state and not state.is_32_bit:
                earlier = self.register_mask & AARCH64_LINK_REGISTER - 1
                link_register = state.registers[earlier.bit_count()]
        return Sample(
            head[place[_IP]] if fields & _IP else None,
            ids & 0xFFFFFFFF,
            ids >> 32,
            head[place[_TIME]] if self.has_times else None,
            head[place[_PERIOD]] if fields & _PERIOD else self._period,
            chain,
            user,
            link_register,
        )

    def read_counts(self, record: memoryview) -> Iterator[tuple[int, int]]:
        """Yields the id and the count of each event that a sample has read. Needs `has_counts`."""
        at = self._head.size
        times_size = 8 * (self._read_format & _READ_TIMES).bit_count()
        if not self._read_format & _READ_GROUP:
            yield word_at(record, at + 8 + times_size), word_at(record, at)
            return
        value_size = 8 + 8 * (self._read_format & _READ_PER_VALUE).bit_count()
        for place in range(at + 8 + times_size, at + self._size_of_counts(record, at), value_size):
            yield word_at(record, place + 8), word_at(record, place)

    def _size_of_counts(self, record: memoryview, at: int) -> int:
        times: int = (self._read_format & _READ_TIMES).bit_count()
        value: int = 1 + (self._read_format & _READ_PER_VALUE).bit_count()
        if self._read_format & _READ_GROUP:
            return 8 * (1 + times + value * word_at(record, at))
        return 8 * (times + value)

    def _user_state(self, record: memoryview, at: int) -> UserState | None:
        if self._fields & _RAW:
            at += 4 + struct.unpack_from("<I", record, at)[0]
        if self._fields & _BRANCH_STACK:
            entry_size = 32 if self._branches & _BRANCH_COUNTERS else 24
            at += entry_size * word_at(record, at)
            at += 16 if self._branches & _BRANCH_HW_INDEX else 8
        if not (abi := word_at(record, at)):  # a kernel thread has no user state
            return None
        registers = self._registers.unpack_from(record, at + 8)
        at += 8 + 8 * len(registers)
        room = word_at(record, at) if self._fields & _STACK_USER else 0
        filled = min(room, word_at(record, at + 8 + room)) if room else 0
        return UserState(abi == 1, registers, record[at + 8 : at + 8 + filled])
