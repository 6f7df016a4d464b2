"""Finds a thread's return addresses from its registers and its stack."""

import copy
from collections.abc import Mapping, Sequence

from indexer.arch import UNWINDABLE
from indexer.arch.model import UnwindableArchitecture
from indexer.base.source import Bytes, ByteSource, MemorySource
from symserver.process.model import MemoryMap
from symserver.unwind.builds import StepsByBuild
from symserver.unwind.registers import RegisterRecorder
from symserver.unwind.space import AddressSpace
from symserver.unwind.stack import UnwoundStack
from symserver.unwind.walk import ThreadCursor, walk
from symserver.wire.provider import SymbolProvider


class Unwinder:
    """Its address spaces share what it has decoded. It is not safe for use by several threads."""

    def __init__(self, symbolizer: SymbolProvider) -> None:
        self._builds = StepsByBuild(symbolizer)

    def for_another_process(self) -> "Unwinder":
        """Shares the builds that were found. Another process has its own images, such as its vDSO,
        and may name a local file for a build that was missing."""
        other = copy.copy(self)
        other._builds = self._builds.with_only_found_builds()
        return other

    def add_image(self, build_id_or_path: str, elf_bytes: bytes) -> None:
        """Has the address spaces made from now on unwind a module by these bytes, not the store."""
        self._builds.add_image(build_id_or_path, elf_bytes)

    def address_space(
        self, memory_map: MemoryMap, memory: ByteSource | None = None
    ) -> AddressSpace:
        """`memory` reads the whole process's memory by address."""
        return AddressSpace(self._builds, memory_map, memory)

    def unwind(
        self,
        space: AddressSpace,
        architecture: str,
        registers: Mapping[str, int],
        stack: bytes | memoryview | ByteSource,
        stack_address: int,
        *,
        keep_registers: bool = False,
        vector_registers: Mapping[int, bytes] | None = None,
    ) -> UnwoundStack:
        """`architecture` is a key of UNWINDABLE. Registers that it does not track are ignored.

        `keep_registers` fills the stack's `registers`, and only that needs `vector_registers`.
        """
        processor = UNWINDABLE[architecture]
        memory = MemorySource(stack) if isinstance(stack, bytes | bytearray | memoryview) else stack
        places = _places(processor, list(registers))
        thread = ThreadCursor(processor, places, list(registers.values()), memory, stack_address)
        if not keep_registers:
            return walk(thread, space.steps(processor), None)
        recorder = RegisterRecorder(thread, vector_registers or {})
        unwound = walk(thread, space.steps(processor), recorder.visit)
        unwound.registers = recorder.frames
        return unwound


class SampleWalker:
    """Unwinds many samples of one address space, which all list their registers in one order."""

    def __init__(
        self, space: AddressSpace, architecture: UnwindableArchitecture, names: Sequence[str]
    ) -> None:
        """`names` must include the stack pointer, at which each sample's stack begins."""
        self._architecture = architecture
        self._places = _places(architecture, names)
        self._sp_place = names.index(architecture.registers[architecture.sp])
        self._steps = space.steps(architecture)

    def unwind(self, values: Sequence[int], stack: Bytes) -> UnwoundStack:
        memory, base = MemorySource(stack), values[self._sp_place]
        thread = ThreadCursor(self._architecture, self._places, values, memory, base)
        return walk(thread, self._steps, None)


def _places(architecture: UnwindableArchitecture, names: Sequence[str]) -> list[tuple[int, int]]:
    places = {name: place for place, name in enumerate(names)}
    return [(n, places[name]) for n, name in architecture.tracked.items() if name in places]
