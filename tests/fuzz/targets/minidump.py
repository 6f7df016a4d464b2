"""A minidump, through to its backtrace. The seeds are put together here, to keep them small."""

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.tables.debug_file import DebugFile
from indexer.tables.unwinding.call_frames_builder import collect
from tests.fuzz.targets._unwindable import library, stack_of_returns
from tests.fuzz.targets.core import run
from tests.minidumps.made_minidumps import PROCESSORS, MadeMinidump, elf_record, pdb_record

__all__ = ["run", "seeds"]

_PROGRAM, _LIBRARY, _VDSO, _STACK = 0x10000, 0x20000, 0x30000, 0x7000_0000


def seeds(directory):
    image = library(directory, "x86_64", "-s")
    code = collect(DebugFile(ElfFile(MemorySource(image)), Limits())).segments[0]
    for layout in PROCESSORS:
        for has_maps in (True, False):
            dump = MadeMinidump(layout)
            for number, base in enumerate((_PROGRAM, _LIBRARY, _VDSO)):
                registers = dict.fromkeys(("rip", "eip", "pc", "x30"), base + code.offset)
                registers |= dict.fromkeys(("rsp", "esp", "sp"), _STACK)
                dump.thread(number, registers)
            dump.exception(1, registers)
            dump.module(_PROGRAM, 0x10000, "/srv/prog", elf_record("12" * 20))
            dump.module(_LIBRARY, 0x10000, "/base.apk/lib.so", pdb_record("34" * 15))
            dump.module(_VDSO, 800, "linux-gate.so")
            if has_maps:
                program = _PROGRAM, _LIBRARY, "r-xp", 0, "/srv/prog"
                dump.maps([program, (_LIBRARY, _VDSO, "r-xp", 0x4000, "/base.apk")])
                dump.stream(0x47670004, b"Name:\tprog\nTgid:\t7\n")
                dump.stream(0x47670006, b"prog\0-v\0")
                dump.stream(0x47670008, (33 | _VDSO << 64).to_bytes(16, "little"))
                dump.memory(_VDSO, image[:800])
            dump.memory(_STACK, stack_of_returns(code, _LIBRARY, 64, 4 if layout == "i386" else 8))
            yield dump.content(has_large_list=has_maps)
