"""Evaluates the DWARF expressions that call frame rules may hold (DWARF 5, sections 2.5, 6.4.2)."""

from typing import Protocol

from indexer.base.cursor import Cursor
from indexer.base.source import MemorySource
from indexer.dwarf.arithmetic import OPERAND_COUNTS, integer_operation

_MOST_OPERATIONS = 1000  # an expression can loop
# The operations that call frame rules may use, in runs by their first opcodes. pyelftools has such
# a table, but takes 14 ms to import, and every profile with a sample in a PLT would wait for that.
_RUNS = {
    0x06: "deref",
    0x08: "const1u const1s const2u const2s const4u const4s const8u const8s constu consts",
    0x12: "dup drop over pick swap rot",
    0x19: "abs and div minus mod mul neg not or plus plus_uconst shl shr shra xor",
    0x28: "bra eq ge gt le lt ne skip",
    0x30: " ".join(f"lit{number}" for number in range(32)),
    0x70: " ".join(f"breg{number}" for number in range(32)),
    0x92: "bregx",
    0x94: "deref_size",
    0x96: "nop",
}
OPERATION_NAMES = {
    opcode: name for first, run in _RUNS.items() for opcode, name in enumerate(run.split(), first)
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
    """Does one operation, and returns the value that it pushes, if any."""
    opcode = code.u8()
    op, bits = OPERATION_NAMES.get(opcode, ""), 8 * thread.word_size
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
