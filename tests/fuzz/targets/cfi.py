"""A stack, then an ELF file or the unwind data that a server made of one. The stack is walked."""

from indexer.arch import UNWINDABLE
from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import MAGIC, ElfFile
from indexer.tables.debug_file import DebugFile
from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames_builder import collect
from symserver.process.model import MemoryMap, listed_mapping
from symserver.unwind import HINTS, Unwinder
from tests.fuzz.targets._symbolizer import Inventor
from tests.fuzz.targets._unwindable import library, stack_of_returns

_STACK_SIZE, _STACK, _CODE = 192, 0x7000_0000, 0x10000
_BY_MACHINE = {each.machine: each for each in UNWINDABLE.values()}
_STARTS = 16


def _collect(image):
    return collect(DebugFile(ElfFile(MemorySource(image)), Limits(max_file_size=1 << 20)))


def seeds(directory):
    for architecture, *flags in (
        ("x86_64", "-s"),
        ("x86_64", "-gline-tables-only", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
        ("i386", "-s", "-Wl,--no-eh-frame-hdr"),
        ("aarch64", "-s"),
    ):
        image = library(directory, architecture, *flags)
        info = _collect(image)
        assert info.sections and not info.is_damaged
        stack = stack_of_returns(info.segments[0], _CODE, _STACK_SIZE, info.word_size)
        yield stack + image
        yield stack + call_frames.encode(info)


def run(data):
    stack, content = data[:_STACK_SIZE], data[_STACK_SIZE:]
    blob = call_frames.encode(_collect(content)) if content.startswith(MAGIC) else content
    info = call_frames.decode(blob)
    architecture = _BY_MACHINE.get(info.machine, UNWINDABLE["x86_64"])
    unwinder = Unwinder(Inventor(blob))
    space = unwinder.address_space(MemoryMap([listed_mapping(_CODE, 2 * _CODE, 0, "ab", "/lib")]))
    registers = dict.fromkeys(architecture.registers.values(), _STACK + 32)
    registers[architecture.registers[architecture.sp]] = _STACK
    for code in info.segments[:2]:
        for offset in range(0, code.size, code.size // _STARTS + 1):
            pc = (_CODE + code.offset + offset) % (1 << 64)
            registers["x30"] = registers[architecture.registers[architecture.pc]] = pc
            found = unwinder.unwind(
                space, architecture.name, registers, stack, _STACK, keep_registers=True
            )
            assert found.stopped is None or found.stopped in HINTS
            assert len(found.addresses) == len(found.is_return_address) > 0
            assert len(found.registers) == len(found.addresses)
            assert all(at < len(found.addresses) for at in found.guessed + found.signal_frames)
