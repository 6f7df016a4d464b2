"""One process's executable memory, and the Step for each address in it."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from operator import attrgetter

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from symserver.unwind import steps
from symserver.unwind.architectures import AARCH64, Architecture
from symserver.unwind.builds import StepsByBuild
from symserver.unwind.stack import Region
from symserver.unwind.trampolines import TRAMPOLINES
from symserver.unwind.walk import Step

_MOST_STEPS = 200_000
_FEWEST_ADDRESS_BITS, _USER_ADDRESS_BITS = 39, 52  # that Linux uses on AArch64
_start = attrgetter("start")


class _Steps(dict[int, Step]):
    def __init__(self, find: Callable[[int], Step]) -> None:
        self._find = find

    def __missing__(self, address: int) -> Step:
        if len(self) >= _MOST_STEPS:
            self.clear()
        step = self[address] = self._find(address)
        return step


class AddressSpace:
    def __init__(
        self, builds: StepsByBuild, regions: Iterable[Region], memory: ByteSource | None
    ) -> None:
        self._builds = builds
        self._regions = sorted(regions, key=_start)
        self._memory = memory
        self._steps: dict[Architecture, tuple[_Steps, _Steps]] = {}

    def region_at(self, address: int) -> Region | None:
        after = bisect_right(self._regions, address, key=_start)
        return (
            self._regions[after - 1] if after and address < self._regions[after - 1].end else None
        )

    def steps(self, architecture: Architecture) -> tuple[dict[int, Step], dict[int, Step]]:
        """By the address where a frame was interrupted, and by return address."""
        if architecture not in self._steps:
            find = partial(self._find, architecture)
            self._steps[architecture] = _Steps(partial(find, 0)), _Steps(partial(find, 1))
        return self._steps[architecture]

    def _find(self, architecture: Architecture, back: int, address: int) -> Step:
        for trampoline in TRAMPOLINES.get(architecture, ()):
            if self._has_code(address, trampoline.code):
                return trampoline.step()
        address -= back  # a call that never returns may be its function's last instruction
        if (region := self.region_at(address)) is None:
            return steps.outside_code()
        mask = self._unsigned_bits if architecture is AARCH64 else (1 << 64) - 1
        if (build := self._builds.of(region)) is None:
            return steps.by_frame_pointer(mask)
        return build.step_at(address - region.start + region.offset, architecture, mask)

    def _has_code(self, address: int, code: bytes) -> bool:
        if (region := self.region_at(address)) is None:
            return False
        if (build := self._builds.of(region)) and build.image:
            return build.image.startswith(code, address - region.start + region.offset)
        with contextlib.suppress(MalformedError):
            return self._memory is not None and self._memory.read(address, len(code)) == code
        return False

    @cached_property
    def _unsigned_bits(self) -> int:
        """A pointer's signature lies above the bits that any address of this process needs."""
        widths = ((region.end - 1).bit_length() for region in self._regions)
        return (
            1 << max([_FEWEST_ADDRESS_BITS, *(w for w in widths if w <= _USER_ADDRESS_BITS)])
        ) - 1
