"""Evaluates the DWARF expressions that call frame rules may hold (DWARF 5, sections 2.5, 6.4.2)."""

import operator
from collections.abc import Callable
from typing import Protocol

from indexer.base.cursor import Cursor
from indexer.base.source import MemorySource

_MOST_OPERATIONS = 1000  # an expression can loop
_DEREF, _CONST1U, _CONST8S, _CONSTU, _CONSTS = 0x06, 0x08, 0x0F, 0x10, 0x11
_DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = range(0x12, 0x18)
_PLUS_UCONST, _BRA, _SKIP = 0x23, 0x28, 0x2F
_LIT0, _BREG0, _BREGX, _DEREF_SIZE, _NOP = 0x30, 0x70, 0x92, 0x94, 0x96
_SHRA = 0x26

_UNARY: dict[int, Callable[[int], int]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}
_UNSIGNED: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, count: value << min(count, 64),
    0x25: operator.rshift,
    0x27: operator.xor,
}
_SIGNED: dict[int, Callable[[int, int], int]] = {
    0x1B: lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


class MachineState(Protocol):
    word_size: int

    def get(self, number: int) -> int: ...

    def load(self, address: int, size: int) -> int: ...


def evaluate(expression: bytes, thread: MachineState, *initial: int) -> int:
    code = Cursor(MemorySource(expression), "a call frame expression")
    stack = list(initial)
    mask = (1 << 8 * thread.word_size) - 1
    try:
        for _ in range(_MOST_OPERATIONS):
            if code.pos == code.end:
                return stack[-1]
            if (value := _operate(code, stack, thread)) is not None:
                stack.append(value & mask)
    except (IndexError, ZeroDivisionError):
        raise code.error("an operand is missing, or a divisor is zero") from None
    raise code.error("it does not end")


def _operate(code: Cursor, stack: list[int], thread: MachineState) -> int | None:
    """Does one operation, and returns what it pushes."""

    def signed(value: int) -> int:
        bits = 8 * thread.word_size
        return value - (value >> bits - 1 << bits)

    op = code.u8()
    if _LIT0 <= op < _LIT0 + 32:
        return op - _LIT0
    if _BREG0 <= op < _BREG0 + 32 or op == _BREGX:
        return thread.get(code.uleb() if op == _BREGX else op - _BREG0) + code.sleb()
    if op in (_DEREF, _DEREF_SIZE):
        size = thread.word_size if op == _DEREF else code.u8()
        if not 0 < size <= thread.word_size:
            raise code.error(f"a value cannot be {size} bytes wide")
        return thread.load(stack.pop(), size)
    if _CONST1U <= op <= _CONST8S:
        width = 1 << (op - _CONST1U) // 2
        return code.sint(width) if op & 1 else code.uint(width)
    if op in (_CONSTU, _CONSTS):
        return code.uleb() if op == _CONSTU else code.sleb()
    if op == _PLUS_UCONST:
        return stack.pop() + code.uleb()
    if op in (_DUP, _OVER, _PICK):
        return stack[-1 - (code.u8() if op == _PICK else op == _OVER)]
    if op == _SWAP:
        return stack.pop(-2)
    if op in _UNARY:
        return _UNARY[op](signed(stack.pop()))
    if op in _UNSIGNED:
        return _UNSIGNED[op](stack.pop(-2), stack.pop())
    if op in _SIGNED:
        return _SIGNED[op](signed(stack.pop(-2)), signed(stack.pop()))
    if op == _SHRA:
        return signed(stack.pop(-2)) >> stack.pop()
    if op == _DROP:
        stack.pop()
    elif op == _ROT:
        stack[-3:] = stack[-1], stack[-3], stack[-2]
    elif op in (_SKIP, _BRA):
        distance = code.sint(2)
        if op == _SKIP or stack.pop():
            if code.pos + distance < 0:
                raise code.error("a branch leaves the expression")
            code.seek(code.pos + distance)
    elif op != _NOP:
        raise code.error(f"operation {op:#x} is not supported")
    return None
