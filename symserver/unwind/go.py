"""Makes the Steps for Go's code, by the rules of the runtime's own traceback."""

from collections.abc import Callable
from functools import partial

from indexer.arch.model import ALL_BITS, UnwindableArchitecture
from indexer.dwarf.cfi.rows import Kind, Row, Rule
from indexer.tables.unwinding.go_frames import GoFrame, GoFrames, frame_at
from symserver.unwind import go_stacks, steps
from symserver.unwind.stack import StopError
from symserver.unwind.walk import Step, ThreadCursor

# A signal handler makes it look as if the interrupted instruction had called one of these.
_INJECTED = ("runtime.sigpanic", "runtime.asyncPreempt", "runtime.debugCallV2")
_STACK_ALIGNMENT = 16  # on AArch64


def step_in_go(
    frames: GoFrames, address: int, is_return: bool, architecture: UnwindableArchitecture
) -> Step | None:
    """Returns None outside Go's code. A return address is given as the byte before it."""
    if (frame := frame_at(frames, address)) is None:
        return None
    name = frame.name
    # Go's own traceback ends at sigtramp, since it is given the interrupted registers anyway.
    if frame.is_outermost and name != "runtime.sigtramp":
        return steps.stop(None)
    if name in _INJECTED:
        return _leave_injected(frame, architecture)
    step = _leave(frame, is_return, architecture)
    if name == "runtime.execute":
        step.choose = go_stacks.forget_goroutine
    elif frame.writes_sp and frame.offset:
        return _leave_switched(frames, frame, address + is_return, is_return, architecture)
    return step


def _leave(frame: GoFrame, is_return: bool, architecture: UnwindableArchitecture) -> Step:
    """The step for a frame that lies at the stack pointer."""
    word, link_register = architecture.word_size, architecture.link_register
    step = Step()
    step.cfa_register, step.preserves_registers = architecture.sp, False
    saved = {}
    if link_register is None:
        step.cfa_offset, step.return_column = frame.size + word, architecture.pc
        saved[architecture.pc] = -word
        if frame.size and is_return and (word == 8 or frame.name == "crosscall2"):
            saved[architecture.frame_pointer] = -2 * word
    else:
        step.cfa_offset, step.return_column = frame.size, link_register
        if frame.name == "crosscall2" and frame.size:  # C calls it, and it lays out its own frame
            saved = (
                {architecture.frame_pointer: -2 * word, link_register: -word} if is_return else {}
            )
        elif frame.size:
            saved[link_register] = -frame.size
    for number, offset in saved.items():
        step.saved.push(number)
        step.saved.push(offset & ALL_BITS)
    return step


def _leave_injected(frame: GoFrame, architecture: UnwindableArchitecture) -> Step:
    def leave_with_link_register(link_register: int, thread: ThreadCursor) -> None:
        go_stacks.return_from(frame.size, thread.get(thread.sp), thread)
        # The handler pushed what the link register held, which a leaf function still needs.
        thread.put(link_register, thread.load(thread.floor, thread.word_size))
        thread.put(thread.sp, thread.floor + _STACK_ALIGNMENT)

    if architecture.link_register is None:
        step = _leave(frame, False, architecture)
    else:
        step = Step(partial(leave_with_link_register, architecture.link_register))
        caller_sp = {architecture.sp: Rule(Kind.VALUE_OFFSET, _STACK_ALIGNMENT)}
        step.row = Row(architecture.sp, frame.size, None, caller_sp)
        step.preserves_registers = False
    step.resumes_caller = True
    return step


def _leave_switched(
    frames: GoFrames,
    frame: GoFrame,
    pc: int,
    is_return: bool,
    architecture: UnwindableArchitecture,
) -> Step:
    """The step for a function that may have moved the stack pointer, often to another stack."""
    size, plain = frame.size, _leave(frame, is_return, architecture)
    if frame.name == "runtime.clone":
        # The new thread has no caller. Only the old one has a result in the first register.
        plain.choose = lambda thread: steps.stop(None) if is_return or not thread.get(0) else None
        return plain
    if frame.name == "runtime.cgocallback":
        if not is_return:
            return steps.stop("stack_switched")
        to_c = _switch(partial(go_stacks.return_to_c, size))
        past_c = _switch(partial(_skip_c, frames, pc, size))
        past_c.is_guess = True

        def choose_way_back(thread: ThreadCursor) -> Step | None:
            if (c_side := go_stacks.callback_on_system_stack(size, thread)) is None:
                return past_c
            return None if c_side == thread.floor else to_c

        plain.choose = choose_way_back
        return plain
    if frame.name == "runtime.systemstack":
        step = _switch(partial(go_stacks.leave_systemstack, size))
    elif frame.name == "runtime.mcall":
        step = _switch(go_stacks.leave_mcall)
    elif frame.name == "runtime.morestack":
        step = _switch(go_stacks.leave_morestack)
        # The caller has no frame yet, so its own return address is still in the link register.
        step.resumes_caller = architecture.link_register is not None
    elif frame.name == "runtime.asmcgocall" and is_return:
        step = _switch(partial(go_stacks.leave_asmcgocall, size, frames.asmcgocall_code))
    elif size and architecture.word_size == 8 and not frame.name:  # such as the vDSO's callers
        step = _switch(partial(go_stacks.leave_by_frame_pointer, size))
        step.is_guess = not is_return  # the prologue may not have set the frame pointer yet
    else:
        step = steps.stop("stack_switched")
    if frame.name:
        step.choose = lambda thread: plain if go_stacks.is_on_goroutine_stack(thread) else None
    return step


def _switch(move: Callable[[ThreadCursor], None]) -> Step:
    step = Step(move)
    step.switches_stack = True
    return step


def _skip_c(frames: GoFrames, pc: int, size: int, thread: ThreadCursor) -> None:
    """Stays on the goroutine's stack, which is all that a profile's sample has.

    There a callback seems to return to systemstack_switch, which stands in for asmcgocall's frame.
    """
    load_bias = thread.get(thread.pc) - pc
    go_stacks.return_from(size, thread.get(thread.sp), thread)
    caller = frame_at(frames, thread.get(thread.pc) - load_bias)
    if caller is None or caller.name != "runtime.systemstack_switch":
        raise StopError("stack_switched")
    go_stacks.return_from(caller.size, thread.floor, thread)
