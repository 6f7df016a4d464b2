"""Evaluates the DWARF expressions that call frame rules may hold (DWARF 5, sections 2.5, 6.4.2)."""

import functools
from typing import Protocol

from indexer.base.cursor import Cursor
from indexer.base.source import MemorySource
from indexer.dwarf.arithmetic import OPERAND_COUNTS, integer_operation

_MOST_OPERATIONS = 1000  # an expression can loop


@functools.cache
def _names() -> dict[int, str]:
    from elftools.dwarf.dwarf_expr import DW_OP_opcode2name  # takes 14 ms

    return {code: name.removeprefix("DW_OP_") for code, name in DW_OP_opcode2name.items()}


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
    """Does one operation, and returns the value that it pushes, if any."""
    opcode = code.u8()
    op, bits = _names().get(opcode, ""), 8 * thread.word_size
    if op.startswith("lit"):
        return int(op.removeprefix("lit"))
    if op.startswith("breg"):
        register = code.uleb() if op == "bregx" else int(op.removeprefix("breg"))
        return thread.get(register) + code.sleb()
    if op in ("deref", "deref_size"):
        size = thread.word_size if op == "deref" else code.u8()
        if not 0 < size <= thread.word_size:
            raise code.error(f"a value cannot be {size} bytes wide")
        return thread.load(stack.pop(), size)
    if op[:-1] in ("const1", "const2", "const4", "const8"):
        width = int(op[-2])
        return code.sint(width) if op.endswith("s") else code.uint(width)
    if op in ("constu", "consts"):
        return code.uleb() if op == "constu" else code.sleb()
    if op == "plus_uconst":
        return stack.pop() + code.uleb()
    if op in ("dup", "over", "pick"):
        return stack[-1 - (code.u8() if op == "pick" else op == "over")]
    if op == "swap":
        return stack.pop(-2)
    if op in OPERAND_COUNTS:
        return integer_operation(op, [stack.pop() for _ in range(OPERAND_COUNTS[op])][::-1], bits)
    if op == "drop":
        stack.pop()
    elif op == "rot":
        stack[-3:] = stack[-1], stack[-3], stack[-2]
    elif op in ("skip", "bra"):
        distance = code.sint(2)
        if op == "skip" or stack.pop():
            if code.pos + distance < 0:
                raise code.error("a branch leaves the expression")
            code.seek(code.pos + distance)
    elif op != "nop":
        raise code.error(f"operation {opcode:#x} is not supported")
    return None
