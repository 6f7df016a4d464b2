"""Unwinds the registers and stack bytes that `perf record --call-graph dwarf` saves."""

import functools
from collections import Counter
from collections.abc import Iterator

from indexer import arch
from indexer.arch.model import UnwindableArchitecture
from symserver.process.identification import BuildFinder
from symserver.process.model import VDSO, MemoryMap, ProcessModule
from symserver.process.vdso import own_vdso
from symserver.profiles.perf.events import UserState
from symserver.unwind import HINTS, Unwinder
from symserver.wire.provider import SymbolProvider

_TRUNCATED = "stack_truncated. Save more of each, as with --call-graph dwarf,65528."


@functools.lru_cache(16)
def _places(architecture: UnwindableArchitecture, mask: int) -> list[tuple[str, int]]:
    bits = [bit for bit in range(64) if mask >> bit & 1]
    names = architecture.perf_registers
    return [(names[bit], place) for place, bit in enumerate(bits) if bit in names]


class SampleUnwinder:
    def __init__(self, machine: str, symbolizer: SymbolProvider, finder: BuildFinder) -> None:
        self._machine = machine
        self._early_ends = Counter[str]()
        self._guessed = 0
        self._finder = finder
        self._unwinder = Unwinder(symbolizer)
        if vdso := own_vdso():
            self._unwinder.add_image(vdso.build_id, vdso.image)
        self._space = functools.lru_cache(256)(
            lambda layout: self._unwinder.address_space(layout.with_build_ids(self._build_id_of))
        )

    def unwind(self, layout: MemoryMap, mask: int, state: UserState) -> list[tuple[int, bool]]:
        """Returns each address, innermost first, with whether it is a return address."""
        architecture = arch.by_uname(self._machine, 4 if state.is_32_bit else 8)
        if architecture is None:
            bits = 32 if state.is_32_bit else 64
            self._early_ends[f"{bits}-bit code on {self._machine!r} is not unwound."] += 1
            return []
        registers = {name: state.registers[place] for name, place in _places(architecture, mask)}
        stack_address = registers.get(architecture.registers[architecture.sp])
        if stack_address is None:
            self._early_ends["the stack pointer was not recorded."] += 1
            return []
        stack = self._unwinder.unwind(
            self._space(layout), architecture.name, registers, state.stack, stack_address
        )
        frames = list(stack.frames())
        self._guessed += bool(stack.guessed)
        if stack.stopped == "stack_truncated":
            self._early_ends[_TRUNCATED] += 1
        elif stack.stopped:
            last = layout.find(stack.last_address()) if frames else None
            place = f" in {last.module.label}" if last else ""
            self._early_ends[f"{stack.stopped}{place}. {HINTS[stack.stopped]}"] += 1
        return frames

    def notes(self, total: int) -> Iterator[str]:
        for reason, count in self._early_ends.most_common():
            yield f"{count}/{total} stacks end early: {reason}"
        if self._guessed:
            yield (
                f"{self._guessed}/{total} stacks pass through code without unwind information,"
                " and may lack a frame there"
            )

    def _build_id_of(self, module: ProcessModule) -> str | None:
        """Unwinding needs the builds before any address is known, so there is no evidence yet."""
        if module.kind == "file" and module.path != VDSO:
            return self._finder.identify(module, ()).build_id
        return module.build_id
