"""The kernel's code that returns from a signal handler, known by its instructions.

Some kernels' vdso has no CFI for it, or none that restores every register.
"""

from typing import NamedTuple

from symserver.unwind.architectures import AARCH64, I386, Architecture
from symserver.unwind.walk import Step, ThreadCursor


class Trampoline(NamedTuple):
    code: bytes
    context_offset: int  # of struct sigcontext, from the stack pointer
    context: tuple[str, ...]  # its first fields

    def step(self) -> Step:
        step = Step(self._restore)
        step.is_signal_frame = True
        return step

    def _restore(self, thread: ThreadCursor) -> None:
        names, word = thread.architecture.registers, thread.word_size
        context = thread.get(thread.sp) + self.context_offset
        for position, name in enumerate(self.context):
            if name in names:
                address = context + word * position & thread.word_mask
                thread.put(names.index(name), thread.load(address, word))


_SIGINFO_SIZE = 128
_I386_CONTEXT = (
    *("gs", "fs", "es", "ds", "edi", "esi", "ebp", "esp", "ebx", "edx", "ecx", "eax"),
    *("trapno", "err", "eip"),
)
TRAMPOLINES: dict[Architecture, list[Trampoline]] = {
    I386: [
        # pop %eax; mov $119, %eax; int $0x80. The signal's number comes first.
        Trampoline(bytes.fromhex("58 b877000000 cd80"), 4, _I386_CONTEXT),
        # mov $173, %eax; int $0x80. Three arguments, siginfo and the start of ucontext come first.
        Trampoline(bytes.fromhex("b8ad000000 cd80"), 12 + _SIGINFO_SIZE + 20, _I386_CONTEXT),
    ],
    AARCH64: [
        # mov x8, #139; svc #0. Siginfo and the start of ucontext come first.
        Trampoline(
            bytes.fromhex("681180d2 010000d4"),
            _SIGINFO_SIZE + 176,
            ("fault_address", *AARCH64.registers),
        )
    ],
}
