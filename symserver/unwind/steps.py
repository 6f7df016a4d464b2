"""Makes the Step for a row of call frame information, and those for code that has none."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from indexer.arch.model import ALL_BITS, SignalTrampoline, UnwindableArchitecture
from indexer.base.errors import MalformedError
from indexer.dwarf.cfi.entries import Cie
from indexer.dwarf.cfi.expressions import MachineState, evaluate
from indexer.dwarf.cfi.rows import Kind, Row, Rule
from symserver.unwind.stack import StopError
from symserver.unwind.walk import Step, ThreadCursor

# AArch64's CFI may say by a rule for this register that the return address is signed.
_RA_SIGN_STATE = 34


def stop(reason: str | None) -> Step:
    step = Step()
    step.is_last, step.stopped = True, reason
    return step


def from_row(row: Row, cie: Cie, architecture: UnwindableArchitecture, address_mask: int) -> Step:
    tracked, column = architecture.tracked, cie.return_column
    if column in row.rules and row.rules[column].kind is Kind.UNDEFINED:
        step = stop(None)
        step.row = row
        return step
    # Without a rule the column keeps its value. That is right for a link register, not for the pc.
    has_return_address = column in row.rules or column != architecture.pc
    if column not in tracked or not has_return_address:
        raise MalformedError("there is no rule for the return address")
    in_force = {n: r for n, r in row.rules.items() if not _is_popped(r, row, architecture)}
    rules = {n: r for n, r in in_force.items() if n in tracked}
    is_signed = row.is_return_address_signed or _RA_SIGN_STATE in row.rules
    return_mask = address_mask if is_signed else ALL_BITS
    is_plain = architecture.sp not in rules and all(r.kind is Kind.OFFSET for r in rules.values())
    if is_plain and row.cfa_expression is None and row.cfa_register is not None:
        step = Step()
        step.cfa_register, step.cfa_offset = row.cfa_register, row.cfa_offset & ALL_BITS
        step.return_column, step.return_mask = column, return_mask
        for number, rule in rules.items():
            step.saved.push(number)
            step.saved.push(rule.number & ALL_BITS)
    else:
        step = Step(partial(_follow_rules, row, rules, column, return_mask))
    if step.special or len(rules) < len(in_force):
        step.row = replace(row, rules=in_force)
    if row.cfa_expression is not None and architecture.optional_registers:
        is_leaf = column not in rules
        guess = (
            _out_of_leaf(rules, column, address_mask) if is_leaf else by_frame_pointer(address_mask)
        )
        step.choose = partial(_if_cfa_is_unknown, row, guess)
    step.is_signal_frame, step.preserves_registers = cie.is_signal_frame, True
    return step


def _if_cfa_is_unknown(row: Row, guess: Step, thread: ThreadCursor) -> Step | None:
    """The size of a frame with SVE vectors depends on VG, which qemu's cores and minidumps lack."""
    if all(thread.knows(number) for number in thread.architecture.optional_registers):
        return None
    try:
        find_cfa(row, thread)
    except StopError as stopped:
        return guess if stopped.reason == "missing_register" else None
    except MalformedError:
        pass  # the step itself reports that
    return None


def _out_of_leaf(rules: dict[int, Rule], return_column: int, address_mask: int) -> Step:
    """The return address is still in its register, and the frame pointer is likely the caller's."""

    def leave(thread: ThreadCursor) -> None:
        thread.put(thread.pc, thread.get(return_column) & address_mask)
        for number in {*rules, thread.sp} - {thread.architecture.frame_pointer}:
            thread.forget(number)

    step = Step(leave)
    step.is_guess = True
    return step


def _is_popped(rule: Rule, row: Row, architecture: UnwindableArchitecture) -> bool:
    """Whether the register is already restored. Compilers leave its rule in force after the pop."""
    is_from_sp = row.cfa_expression is None and row.cfa_register == architecture.sp
    return rule.was_pushed and is_from_sp and row.cfa_offset + rule.number < 0 < row.cfa_offset


def _follow_rules(
    row: Row, rules: dict[int, Rule], return_column: int, return_mask: int, thread: ThreadCursor
) -> None:
    values: dict[int, int | None] = {}
    try:
        cfa = find_cfa(row, thread)
        for number, rule in rules.items():
            try:
                values[number] = _recover(rule, cfa, thread)
            except StopError:
                if number in (return_column, thread.sp):
                    raise
                values[number] = None
    except MalformedError:
        raise StopError("malformed") from None
    thread.put(thread.sp, cfa)
    for number, value in values.items():
        if value is None:
            thread.forget(number)
        else:
            thread.put(number, value)
    thread.put(thread.pc, thread.get(return_column) & return_mask)


def _recover(rule: Rule, cfa: int, thread: ThreadCursor) -> int | None:
    if rule.kind is Kind.UNDEFINED:
        return None
    if rule.kind is Kind.REGISTER:
        return thread.get(rule.number)
    value = locate(rule, cfa, thread)
    return thread.load(value, thread.word_size) if rule.is_in_memory else value


def find_cfa(row: Row, state: MachineState) -> int:
    if row.cfa_expression is not None:
        return evaluate(row.cfa_expression, state)
    if row.cfa_register is None:
        raise MalformedError("there is no rule for the CFA")
    return (state.get(row.cfa_register) + row.cfa_offset) % (1 << 8 * state.word_size)


def locate(rule: Rule, cfa: int, state: MachineState) -> int:
    """Works out a rule's offset or expression, which gives either a value or its address."""
    if rule.kind in (Kind.OFFSET, Kind.VALUE_OFFSET):
        return (cfa + rule.number) % (1 << 8 * state.word_size)
    return evaluate(rule.expression, state, cfa)


def by_frame_pointer(address_mask: int) -> Step:
    def follow(thread: ThreadCursor) -> None:
        architecture, word = thread.architecture, thread.word_size
        record = thread.get(architecture.frame_pointer)
        if record % word or not thread.floor <= record <= thread.word_mask - 2 * word:
            raise StopError("no_unwind_info")
        try:
            outer, return_address = thread.load(record, word), thread.load(record + word, word)
        except StopError:
            raise StopError("no_unwind_info") from None
        for number in architecture.registers:
            thread.forget(number)  # the function may have changed any of them
        thread.put(architecture.frame_pointer, outer)
        thread.put(thread.pc, return_address & address_mask)
        thread.put(thread.sp, record + 2 * word)
        # With a link register, the saved frame pointer may lie anywhere in the frame. So the value
        # above is only a lower bound for the caller's stack pointer, which `floor` keeps.
        if architecture.link_register is not None:
            thread.forget(thread.sp)

    step = Step(follow)
    step.is_guess = True
    return step


def through_signal_frame(trampoline: SignalTrampoline) -> Step:
    """Restores the interrupted frame's registers from the context that the kernel saved."""

    def restore(thread: ThreadCursor) -> None:
        architecture = thread.architecture
        numbers = {name: number for number, name in architecture.registers.items()}
        context = thread.get(thread.sp) + trampoline.context_offset
        for position, name in enumerate(trampoline.context):
            if name in numbers:
                address = context + thread.word_size * position & thread.word_mask
                thread.put(numbers[name], thread.load(address, thread.word_size))
        for number in architecture.optional_registers:
            with contextlib.suppress(StopError):  # a profile may have cut the stack off here
                if value := architecture.vectors_in_signal_frame(thread.read, context).get(number):
                    thread.put(number, int.from_bytes(value, "little"))

    step = Step(restore)
    step.is_signal_frame, step.trampoline = True, trampoline
    return step


def undo_call(thread: ThreadCursor) -> None:
    """Steps out of a function that has not yet touched the stack or the link register."""
    if (link_register := thread.architecture.link_register) is not None:
        thread.put(thread.pc, thread.get(link_register))
    else:
        sp = thread.get(thread.sp)
        thread.put(thread.pc, thread.load(sp, thread.word_size))
        thread.put(thread.sp, sp + thread.word_size & thread.word_mask)


def frameless(
    architecture: UnwindableArchitecture, leave: Callable[[ThreadCursor], None] = undo_call
) -> Step:
    """The step for code that has left the stack and the callee-saved registers as it got them."""
    has_pushed = architecture.link_register is None
    step = Step(leave)
    step.row = Row(architecture.sp, architecture.word_size * has_pushed)
    step.preserves_registers = True
    return step


def outside_code(architecture: UnwindableArchitecture) -> Step:
    """After a call through a bad pointer, the return address is where the call has left it."""
    step = frameless(architecture)
    step.is_guess, step.is_code = True, False
    return step
