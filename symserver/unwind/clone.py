"""The instructions of glibc's clone and clone3 on x86-64 that both threads run.

No one rule is right for both, so glibc ends one FDE before the system call and starts the next,
which has no caller, where only the new thread goes on. The gap is known by that shape.
"""

from indexer.dwarf.cfi.rows import Kind, row_at
from indexer.tables.call_frames import CallFrameTable
from symserver.unwind.architectures import X86_64, Architecture
from symserver.unwind.stack import StopError
from symserver.unwind.steps import undo_call
from symserver.unwind.walk import Step, ThreadCursor

_GAP = 10  # syscall; test %rax, %rax; jl; jz; ret
_RESULT = X86_64.registers.index("rax")


def step_in_clone(table: CallFrameTable, address: int, architecture: Architecture) -> Step | None:
    """For an address that has no FDE. None if it is not in such a gap."""
    if architecture is not X86_64 or not (child := table.find(address + _GAP)):
        return None
    child_start = child[1].start
    parent = table.find(child_start - _GAP - 1)
    if not parent or parent[1].end != child_start - _GAP:
        return None
    before = row_at(*parent, parent[1].end - 1, X86_64.sp)
    caller = row_at(*child, child_start, X86_64.sp).rules.get(X86_64.pc)
    has_no_frame = (before.cfa_register, before.cfa_offset) == (X86_64.sp, X86_64.word_size)
    if not (has_no_frame and caller and caller.kind is Kind.UNDEFINED):
        return None
    step = Step(_leave)
    step.is_guess = True
    return step


def _leave(thread: ThreadCursor) -> None:
    if not thread.get(_RESULT):  # the new thread, which has called nothing yet
        raise StopError(None)
    undo_call(thread)
