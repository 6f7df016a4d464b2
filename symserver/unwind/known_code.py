"""The steps for signal trampolines and for a C library's assembly, whatever their CFI says."""

import contextlib

from indexer.arch.model import UnwindableArchitecture
from indexer.tables.unwinding.call_frames import CallFrameTable
from symserver.unwind import steps
from symserver.unwind.clone import step_after_clone
from symserver.unwind.stack import StopError
from symserver.unwind.walk import Step, ThreadCursor


def step_in_trampoline(
    table: CallFrameTable, address: int, architecture: UnwindableArchitecture
) -> Step | None:
    name = table.known_code.get(address)
    found = name and next((t for t in architecture.signal_trampolines if t.name == name), None)
    return steps.through_signal_frame(found) if found else None


def step_in_routine(
    table: CallFrameTable, address: int, architecture: UnwindableArchitecture
) -> Step | None:
    for start, name in table.known_code.items():
        for routine in architecture.routines:
            if routine.name == name and 0 <= address - start < routine.size:
                role = next(role for end, role in routine.parts if address - start < end)
                if role == "frameless":
                    return steps.frameless(architecture)
                return steps.stop(None) if role == "outermost" else step_after_clone(architecture)
    return None


def unless_signal_frame(step: Step) -> Step:
    """Has a step for code that we know nothing about give way where the stack has a signal frame.

    That finds the trampoline of any library, even one whose file is not at hand. It is a guess,
    because an old signal frame could lie in a buffer that the function has not yet written to.
    """
    step.choose = _step_by_saved_context
    return step


def _step_by_saved_context(thread: ThreadCursor) -> Step | None:
    architecture = thread.architecture
    with contextlib.suppress(StopError):
        sp = thread.get(thread.sp)
        for offset, trampoline in architecture.trampolines_by_context.items():
            if architecture.is_signal_context(thread.read, sp + offset):
                step = steps.through_signal_frame(trampoline)
                step.is_guess = True
                return step
    return None
