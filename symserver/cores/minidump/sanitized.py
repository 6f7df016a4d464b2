"""Keeps what a writer has erased from a minidump's stacks from being shown as values.

For privacy, Breakpad and Crashpad can overwrite every word that is neither small nor a pointer into
code or the stack. Only the word that they write shows that they did. Stacks can still be unwound.
"""

from collections.abc import Sequence

from indexer.arch import UNWINDABLE
from indexer.elf.dumps.core_memory import CoreMemory
from symserver.cores.minidump.file import Minidump
from symserver.unwind import UnwoundStack

_DEFACED = (0x0DEFACED).to_bytes(4, "little")
# A dump with more memory than this has more than stacks, and so was not made with privacy in mind.
_MOST_SEARCHED = 64 << 20


def forget_erased(dump: Minidump, stacks: Sequence[UnwoundStack]) -> CoreMemory:
    """Returns the memory that is left, and drops the registers that were restored from the rest."""
    memory, processor = dump.memory, UNWINDABLE[dump.architecture]
    if sum(segment.file_size for segment in memory.segments) > _MOST_SEARCHED:
        return memory
    marker = _DEFACED * (processor.word_size // len(_DEFACED))
    contents = [dump.source.read(each.offset, each.file_size) for each in memory.segments]
    if not any(marker in content for content in contents):
        return memory
    for frame in (frame for stack in stacks for frame in stack.registers):
        frame.values = {n: value for n, value in frame.values.items() if marker not in value}
    # Breakpad also puts zeros below the stack pointer, where a leaf function may keep variables.
    tops = (thread.registers[processor.registers[processor.sp]] for thread in dump.threads)
    starts = {memory.segment_at(top): top for top in tops}
    kept = []
    for segment, content in zip(memory.segments, contents, strict=True):
        at = starts.get(segment, segment.address) - segment.address
        for piece in content[at:].split(marker):
            if size := len(piece):
                moved = segment._replace(offset=segment.offset + at, address=segment.address + at)
                kept.append(moved._replace(file_size=size, memory_size=size))
            at += size + len(marker)
    return CoreMemory(dump.source, kept)
