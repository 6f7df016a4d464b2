"""From a thread's registers and stack to its return addresses."""

from collections.abc import Mapping

from indexer.arch import UNWINDABLE
from indexer.base.source import ByteSource, MemorySource
from symserver.process.model import MemoryMap
from symserver.unwind.builds import StepsByBuild
from symserver.unwind.space import AddressSpace
from symserver.unwind.stack import UnwoundStack
from symserver.unwind.walk import ThreadCursor, walk
from symserver.wire.provider import SymbolProvider


class Unwinder:
    """Keeps what it has decoded for all its address spaces. Threads may not share one."""

    def __init__(self, symbolizer: SymbolProvider) -> None:
        self._builds = StepsByBuild(symbolizer)

    def add_image(self, build_id_or_path: str, elf_bytes: bytes | ByteSource) -> None:
        """Takes a module's unwind information from these bytes, for spaces made after this."""
        self._builds.add_image(build_id_or_path, elf_bytes)

    def address_space(
        self, memory_map: MemoryMap, memory: ByteSource | None = None
    ) -> AddressSpace:
        """`memory` is the whole process's, by address."""
        return AddressSpace(self._builds, memory_map, memory)

    def unwind(
        self,
        space: AddressSpace,
        architecture: str,
        registers: Mapping[str, int],
        stack: bytes | memoryview | ByteSource,
        stack_address: int,
    ) -> UnwoundStack:
        """`architecture` is x86_64, i386 or aarch64. Registers that it lacks are ignored."""
        processor = UNWINDABLE[architecture]
        memory = MemorySource(stack) if isinstance(stack, bytes | bytearray | memoryview) else stack
        return walk(
            ThreadCursor(processor, registers, memory, stack_address), *space.steps(processor)
        )
