"""What unwinding needs of a Go program's pclntab: the size of the frame at each instruction.

Go derives its .debug_frame from the same sizes, but that does not say which functions switch stacks
or end one, and stripping removes it.
"""

import struct
from bisect import bisect_right
from typing import NamedTuple

import msgspec

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.elf.pclntab import decode_pc_table, open_pclntab

_FUNCTION = struct.Struct("<QIB")  # its entry, the offset of its table of sizes, and its flags
_TOP_FRAME, _WRITES_SP = 1, 2
# The runtime's functions that a walk cannot leave by the size of their frame alone.
_NAMED = {
    *("runtime.clone", "runtime.execute"),
    *("runtime.sigtramp", "runtime.sigpanic", "runtime.asyncPreempt", "runtime.debugCallV2"),
    *("runtime.systemstack", "runtime.systemstack_switch", "runtime.mcall", "runtime.morestack"),
    *("runtime.asmcgocall", "runtime.cgocallback", "crosscall2"),
}
_MOST_CODE = 512


class GoFrames(msgspec.Struct):
    functions: bytes  # sorted records in the form of _FUNCTION
    sizes: bytes  # pc tables, as pclntab encodes them
    pc_step: int
    names: dict[int, str]  # by entry, for the functions in _NAMED
    # Where this function keeps the goroutine differs between releases, and its code tells.
    asmcgocall_code: bytes = b""


class GoFrame(NamedTuple):
    """A function's frame at one instruction."""

    name: str  # empty unless it is in _NAMED
    offset: int  # of the instruction in the function
    size: int  # not counting a return address that the call pushed
    is_outermost: bool  # as goexit, mstart and rt0_go are
    writes_sp: bool  # the function sets the stack pointer in a way that `size` does not follow


def collect_go_frames(elf: ElfFile) -> GoFrames:
    table = open_pclntab(elf)
    wanted = {name.encode(): name for name in _NAMED}
    functions, sizes, placed = bytearray(), bytearray(1), {0: 0}
    frames = GoFrames(b"", b"", table.pc_step, {})
    for index in range(table.count):
        function = table.function(index)
        if function.frame_table not in placed:
            placed[function.frame_table] = len(sizes)
            sizes += table.encoded_values(function.frame_table)
            if len(sizes) > table.size:
                raise MalformedError(".gopclntab: the tables of frame sizes overlap")
        functions += _FUNCTION.pack(function.entry, placed[function.frame_table], function.flags)
        if name := wanted.get(table.name(function.name)):
            frames.names[function.entry] = name
            if name == "runtime.asmcgocall" and function.flags & _WRITES_SP:
                code = elf.loaded_at(function.entry)
                frames.asmcgocall_code = code.read(0, min(code.size, _MOST_CODE))
    if not frames.asmcgocall_code:
        raise MalformedError(".gopclntab does not mark the functions that switch stacks")
    frames.functions, frames.sizes = bytes(functions), bytes(sizes)
    return frames


def frame_at(frames: GoFrames, address: int) -> GoFrame | None:
    """Returns None outside the functions that Go's own compiler and assembler made."""
    records = range(0, len(frames.functions) - _FUNCTION.size + 1, _FUNCTION.size)
    count = bisect_right(
        records, address, key=lambda at: _FUNCTION.unpack_from(frames.functions, at)[0]
    )
    if not count:
        return None
    entry, table, flags = _FUNCTION.unpack_from(frames.functions, records[count - 1])
    if not table:
        return None
    cursor = Cursor(MemorySource(frames.sizes), "Go's frame sizes")
    cursor.seek(table)
    ends, sizes = decode_pc_table(cursor, frames.pc_step)
    if (run := bisect_right(ends, address - entry)) == len(ends):
        return None
    if not 0 <= sizes[run] < 1 << 31:
        raise MalformedError("the size of a Go function's frame is impossible")
    name = frames.names.get(entry, "")
    return GoFrame(
        name, address - entry, sizes[run], bool(flags & _TOP_FRAME), bool(flags & _WRITES_SP)
    )
