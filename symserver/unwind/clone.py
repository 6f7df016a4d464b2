"""Unwinds the instructions of glibc's clone and clone3 that both the old and the new thread run.

No one rule is right for both threads. So glibc ends one FDE before the system call, and starts the
next, which has no caller, where only the new thread goes on. We recognise the gap by that shape.
"""

from indexer.arch.model import UnwindableArchitecture
from indexer.dwarf.cfi.rows import Kind, row_at
from indexer.tables.unwinding.call_frames import CallFrameTable
from symserver.unwind.stack import StopError
from symserver.unwind.steps import frameless, undo_call
from symserver.unwind.walk import Step, ThreadCursor


def step_in_clone(
    table: CallFrameTable, address: int, architecture: UnwindableArchitecture
) -> Step | None:
    """The step for an address that has no FDE, or None if the address is not in such a gap."""
    gap, sp = architecture.clone_gap, architecture.sp
    if gap is None or not (child := table.find(address + gap)):
        return None
    child_start = child[1].start
    parent = table.find(child_start - gap - 1)
    if not parent or parent[1].end != child_start - gap:
        return None
    before = row_at(*parent, parent[1].end - 1, sp)
    caller = row_at(*child, child_start, sp).rules.get(architecture.pc)
    has_no_frame = (before.cfa_register, before.cfa_offset) == (sp, architecture.word_size)
    if not (has_no_frame and caller and caller.kind is Kind.UNDEFINED):
        return None
    step = step_after_clone(architecture)
    step.is_guess = True
    return step


def step_after_clone(architecture: UnwindableArchitecture) -> Step:
    return frameless(architecture, _leave)


def _leave(thread: ThreadCursor) -> None:
    # The call's result is 0 in the new thread, which has called nothing yet.
    if not thread.get(thread.architecture.result_register):
        raise StopError(None)
    undo_call(thread)
