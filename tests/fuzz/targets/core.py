"""A core, through to its backtrace. The seeds are put together here: a real one is too large."""

import msgspec

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.tables.debug_file import DebugFile
from indexer.tables.unwinding.call_frames_builder import collect
from symserver.cores.backtrace import CoreUnwinder
from symserver.cores.dump import open_dump
from symserver.cores.text import backtrace_lines
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from tests.fuzz.targets._symbolizer import Inventor
from tests.fuzz.targets._unwindable import FLAGS, library, stack_of_returns
from tests.unwind.made_cores import MadeCore

_PROGRAM, _VDSO, _JIT, _STACK = 0x10000, 0x20000, 0x30000, 0x7000_0000


def seeds(directory):
    for architecture in FLAGS:
        image = library(directory, architecture, "-s")
        info = collect(DebugFile(ElfFile(MemorySource(image)), Limits()))
        code = info.segments[0]
        for lists_files in (True, False):
            core = MadeCore(architecture, has_extended_count=not lists_files)
            for base in (_PROGRAM, _VDSO, _JIT):
                core.thread(base + code.offset, _STACK)
            core.process(b"prog", _VDSO)
            if lists_files:
                core.files([(_PROGRAM, _VDSO, 0, b"/srv/prog"), (0x1000, 0x2000, 1, b"/lib/a")])
            core.load(_PROGRAM, 0x10000, image[:800])
            core.load(_VDSO, 0x10000, image)
            core.load(_JIT, 0x10000, bytes(8))
            stack = [stack_of_returns(code, at, 64, info.word_size) for at in (_PROGRAM, _VDSO)]
            core.load(_STACK, 0x1000, b"".join(stack), is_code=False)
            yield core.content()


def run(data):
    symbolizer, coverage = Inventor(), Coverage()
    finder = BuildFinder(symbolizer, {}, may_open_files=False)
    unwinder = CoreUnwinder(open_dump(MemorySource(data)), symbolizer, finder)
    backtrace = unwinder.backtrace(coverage)
    msgspec.json.encode(backtrace)
    assert list(backtrace_lines(backtrace))
    assert [*finder.notes(), *coverage.lines()]
