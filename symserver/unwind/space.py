"""One process's executable memory, and the Step for each address in it."""

import contextlib
from functools import partial

from indexer.arch.model import UnwindableArchitecture
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from symserver.process import file_layout
from symserver.process.model import MemoryMap, ProcessMapping
from symserver.unwind import steps
from symserver.unwind.builds import BuildSteps, StepsByBuild
from symserver.unwind.walk import FrameMemo, Step


class AddressSpace:
    def __init__(
        self, builds: StepsByBuild, memory_map: MemoryMap, memory: ByteSource | None
    ) -> None:
        self._builds = builds
        self._memory_map = memory_map
        self._memory = memory
        self._steps: dict[UnwindableArchitecture, FrameMemo] = {}
        self._files: dict[int, tuple[BuildSteps | None, int | None]] = {}  # by a mapping's start

    def steps(self, architecture: UnwindableArchitecture) -> FrameMemo:
        if architecture not in self._steps:
            mask = architecture.address_mask(mapping.end for mapping in self._memory_map.mappings)
            self._steps[architecture] = FrameMemo(partial(self._find, architecture, mask))
        return self._steps[architecture]

    def _find(
        self, architecture: UnwindableArchitecture, mask: int, is_return: bool, address: int
    ) -> Step:
        if step := self._trampoline_at(address, architecture):
            return step
        address -= is_return  # a call that never returns may be its function's last instruction
        if (mapping := self._memory_map.find(address)) is None:
            return steps.outside_code(architecture)
        build, offset = self._in_stored_file(mapping, address)
        if build is None:
            return steps.by_frame_pointer(mask)
        if offset is None:
            return steps.stop(file_layout.LAYOUT_MISMATCH)
        return build.step_at(offset, architecture, mask, is_return)

    def _in_stored_file(
        self, mapping: ProcessMapping, address: int
    ) -> tuple[BuildSteps | None, int | None]:
        """The mapping's build, and the offset at which its stored file has this address."""
        if mapping.start not in self._files:
            build = self._builds.of(mapping.module)
            shifts = build.shifts(self._memory_map.mapped_as(mapping)) if build else {}
            # Within one process, all the code of a mapping has moved by the same amount.
            self._files[mapping.start] = build, file_layout.shift_at(shifts, mapping.offset)
        build, shift = self._files[mapping.start]
        return build, None if shift is None else mapping.file_offset(address) + shift

    def _trampoline_at(self, address: int, architecture: UnwindableArchitecture) -> Step | None:
        """Looks in the module's file, and then in memory, which has a JIT's code or qemu's."""
        if (mapping := self._memory_map.find(address)) is None:
            return None
        build, offset = self._in_stored_file(mapping, address)
        if build and offset is not None and (step := build.trampoline_at(offset, architecture)):
            return step
        if self._memory is None:
            return None
        for trampoline in architecture.signal_trampolines:
            with contextlib.suppress(MalformedError):
                if self._memory.read(address, len(trampoline.code)) == trampoline.code:
                    return steps.through_signal_frame(trampoline)
        return None
