"""Unwinds the registers and stack bytes that `perf record --call-graph dwarf` saves."""

import functools
import struct
from collections import Counter
from collections.abc import Iterable, Iterator

from indexer import arch
from indexer.arch.aarch64 import AARCH64
from symserver.process.identification import BuildFinder
from symserver.process.model import VDSO, MemoryMap, ProcessModule
from symserver.process.stack_words import StackWords
from symserver.process.vdso import own_vdso
from symserver.profiles.perf.events import UserState
from symserver.profiles.perf.leaf_callers import LeafCallers
from symserver.unwind import HINTS, AddressSpace, SampleWalker, Unwinder, UnwoundStack
from symserver.wire.provider import SymbolProvider

_TRUNCATED = "stack_truncated. Save more of each, as with --call-graph dwarf,65528."


class SampleUnwinder:
    def __init__(self, machine: str, symbolizer: SymbolProvider, finder: BuildFinder) -> None:
        self._machine = machine
        self._early_ends = Counter[str]()
        self._guessed = 0
        self._finder = finder
        self._words = StackWords()
        self._chosen: dict[str, str | None] = {}
        self._unwinder = Unwinder(symbolizer)
        if vdso := own_vdso():
            self._unwinder.add_image(vdso.build_id, vdso.image)
        self._space = functools.lru_cache(256)(self._make_space)
        self._walker = functools.lru_cache(256)(self._make_walker)
        self._leaf_callers = LeafCallers(self._unwinder)

    def must_choose_builds(self, modules: Iterable[ProcessModule]) -> bool:
        """Whether any module may be one of several builds, so that `survey` is needed first."""
        return any(len(self._finder.candidates(m.path).builds) > 1 for m in modules if _lacks_id(m))

    def survey(self, layout: MemoryMap, state: UserState) -> None:
        self._words.add(layout, bytes(state.stack), 4 if state.is_32_bit else 8)

    def survey_chain(self, layout: MemoryMap, chain: tuple[int, ...]) -> None:
        self._words.add(layout, struct.pack(f"<{len(chain)}Q", *chain), 8)

    def with_leaf_caller(
        self, layout: MemoryMap, chain: tuple[int, ...], link_register: int
    ) -> tuple[int, ...]:
        if self._machine not in AARCH64.uname_machines:
            return chain
        return self._leaf_callers.complete(self._space(layout), chain, link_register)

    def unwind(self, layout: MemoryMap, mask: int, state: UserState) -> UnwoundStack | None:
        walker = self._walker(layout, mask, state.is_32_bit)
        if isinstance(walker, str):
            self._early_ends[walker] += 1
            return None
        stack = walker.unwind(state.registers, state.stack)
        self._guessed += bool(stack.guessed)
        if stack.stopped == "stack_truncated":
            self._early_ends[_TRUNCATED] += 1
        elif stack.stopped:
            last = layout.find(stack.last_address()) if stack.addresses else None
            place = f" in {last.module.label}" if last else ""
            self._early_ends[f"{stack.stopped}{place}. {HINTS[stack.stopped]}"] += 1
        return stack

    def notes(self, total: int) -> Iterator[str]:
        for reason, count in self._early_ends.most_common():
            yield f"{count}/{total} stacks end early: {reason}"
        yield from self._leaf_callers.notes(total)
        if self._guessed:
            yield (
                f"{self._guessed}/{total} stacks pass through code without unwind information,"
                " and may lack a frame there"
            )

    def _make_walker(self, layout: MemoryMap, mask: int, is_32_bit: bool) -> SampleWalker | str:
        """Returns the reason if such samples cannot be unwound."""
        architecture = arch.by_uname(self._machine, 4 if is_32_bit else 8)
        if architecture is None:
            return f"{32 if is_32_bit else 64}-bit code on {self._machine!r} is not unwound."
        by_bit = {**architecture.perf_registers, **architecture.optional_registers}
        names = [by_bit.get(bit, "") for bit in range(64) if mask >> bit & 1]
        if architecture.registers[architecture.sp] not in names:
            return "the stack pointer was not recorded."
        return SampleWalker(self._space(layout), architecture, names)

    def _make_space(self, layout: MemoryMap) -> AddressSpace:
        return self._unwinder.address_space(layout.with_build_ids(self._build_id_of))

    def _build_id_of(self, module: ProcessModule) -> str | None:
        """The profile's names do not rest on this choice, but on the frames that are found."""
        if not _lacks_id(module):
            return module.build_id
        if (path := module.path) not in self._chosen:
            self._chosen[path] = self._finder.likeliest(path, self._words.by_path[path])
        return self._chosen[path]


def _lacks_id(module: ProcessModule) -> bool:
    return module.kind == "file" and module.path != VDSO and not module.build_id
