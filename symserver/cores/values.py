"""Reads the variables of a core's frames, from the builds that the core is known to have run."""

import functools
from collections import defaultdict
from collections.abc import Sequence

from indexer.arch import UNWINDABLE
from indexer.arch.model import UnwindableArchitecture
from indexer.elf.dumps.core_memory import LoadedHeader
from symserver.cores.dump import Dump
from symserver.cores.dump_modules import DumpModules
from symserver.cores.minidump.file import Minidump
from symserver.cores.minidump.sanitized import forget_erased
from symserver.cores.modules import CoreModules
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process.agreement import BUILD_GUESSED
from symserver.process.file_layout import shift_at, shifts_to
from symserver.process.model import MemoryMap, ProcessMapping, listed_mapping
from symserver.unwind import UnwoundStack
from symserver.values.frames import ThreadLocalBlock
from symserver.values.memory import ProcessMemory
from symserver.values.stacks import ThreadToRead, add_values
from symserver.wire.crashes.unwind import UnwoundThread
from symserver.wire.provider import SymbolProvider

_PT_TLS = 7


def read_values(
    core: Dump,
    modules: DumpModules,
    provider: SymbolProvider,
    stacks: Sequence[UnwoundStack],
    threads: Sequence[UnwoundThread],
) -> None:
    """Changes the threads' results. The stacks must have kept their registers."""
    locate = functools.lru_cache(1 << 16)(_SureBuilds(core, modules, provider, threads).locate)
    processor = UNWINDABLE[core.architecture]
    image = modules.program if isinstance(modules, CoreModules) else None
    header = image.header if image else None
    program = locate(header.bias + header.loads[0].address) if header else None
    offset = _thread_local_offset(header, processor) if header else None

    def thread_locals(pointer: int | None) -> ThreadLocalBlock | None:
        if pointer is None or program is None or offset is None:
            return None
        return ThreadLocalBlock(program[0], pointer + offset)

    to_read = [
        ThreadToRead(thread.results, stack, thread_locals(dumped.thread_pointer))
        for thread, stack, dumped in zip(threads, stacks, core.threads, strict=True)
    ]
    saved = forget_erased(core, stacks) if isinstance(core, Minidump) else core.memory
    add_values(to_read, ProcessMemory(saved, locate, provider), provider, processor)


class _SureBuilds:
    """The builds that the dump states, and those that its stacks have proven."""

    def __init__(
        self,
        core: Dump,
        modules: DumpModules,
        provider: SymbolProvider,
        threads: Sequence[UnwoundThread],
    ) -> None:
        self._modules = modules
        self._segments = functools.cache(provider.code_segments)
        self._files = MemoryMap(
            listed_mapping(start, end, offset, None, path.removesuffix(DELETED_SUFFIX))
            for start, end, offset, path in core.files
        )
        self._build_ids: dict[str, str] = {}
        self._biases = defaultdict[str, set[int | None]](set)
        proven = {
            (int(result.address, 16) - result.return_address, result.build_id)
            for thread in threads
            for result in thread.results
            if result.address and result.build_id and result.frames
            if BUILD_GUESSED not in result.reasons
        }
        for address, build_id in proven:
            if mapping := modules.memory_map.find(address):
                self._build_ids[mapping.path] = build_id
                if modules.locate(address) is None:
                    self._biases[mapping.path].add(self._bias_at(address, mapping, build_id))

    def locate(self, address: int) -> tuple[str, int] | None:
        if found := self._modules.locate(address):
            build_id = found.build_id or self._build_ids.get(found.path)
            return (build_id, found.address) if build_id else None
        file = self._files.find(address)
        biases = self._biases.get(file.path, ()) if file else ()
        if file is None or len(biases) != 1 or (bias := next(iter(biases))) is None:
            return None
        return (self._build_ids[file.path], address - bias) if address >= bias else None

    def _bias_at(self, address: int, mapping: ProcessMapping, build_id: str) -> int | None:
        """Goes by the stored file, for a module whose headers the dump has left out."""
        stored, offset = self._segments(build_id), mapping.file_offset(address)
        shift = shift_at(shifts_to(stored, self._modules.memory_map.mapped_as(mapping)), offset)
        for each in stored:
            if shift is not None and 0 <= offset + shift - each.offset < each.size:
                return address - (offset + shift + each.displacement)
        return None


def _thread_local_offset(program: LoadedHeader, processor: UnwindableArchitecture) -> int | None:
    """Where the program's own thread-local block lies, counted from the thread pointer.

    The ABI fixes that, whereas a library's block is wherever the C library has put it. The block
    is as near as it can be while it keeps the alignment that it has in the file.
    """
    block = next((segment for segment in program.segments if segment.type == _PT_TLS), None)
    if block is None:
        return None
    alignment = block.alignment or 1
    if (gap := processor.thread_locals_above) is not None:
        return gap + (block.address - gap) % alignment
    return -block.memory_size - (-block.memory_size - block.address) % alignment
