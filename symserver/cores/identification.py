"""Finds the builds of the modules whose ids a core does not hold."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from indexer.arch import UNWINDABLE
from symserver.cores.dump import Dump
from symserver.process.agreement import agreed_answer, first_addresses
from symserver.process.batcher import AddressBasis, Batcher, CodeAddress, code_address
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.model import Doubt, MemoryMap, Observation, ProcessModule
from symserver.process.stack_words import StackWords
from symserver.unwind import UnwoundStack
from symserver.wire.crashes.unwind import StackResult
from symserver.wire.provider import SymbolProvider

_THREADS_SURVEYED = 64
_STACK_BYTES_SURVEYED = 32 << 10


class CoreBuilds:
    """A build is first picked to unwind with, and is then judged by the frames that it gave."""

    def __init__(
        self, core: Dump, memory_map: MemoryMap, symbolizer: SymbolProvider, finder: BuildFinder
    ) -> None:
        """`memory_map` has only the ids that the core states."""
        self._core = core
        self._memory_map = memory_map
        self._finder = finder
        self._batcher = Batcher(symbolizer)
        self._picked: dict[ProcessModule, str | None] = {}
        self._judged: dict[ProcessModule, Identification] = {}

    @property
    def judged(self) -> dict[str, Identification]:
        return {module.path: build for module, build in self._judged.items()}

    def likeliest(self, module: ProcessModule) -> str | None:
        self._picked[module] = self._finder.likeliest(module.path, self._words.by_path[module.path])
        return self._picked[module]

    def confirm(self, stacks: Sequence[UnwoundStack], except_for: Collection[str] = ()) -> set[str]:
        """Judges the builds, and gives the paths of those that were picked wrongly."""
        refuted = set()
        for module, evidence in self._evidence(stacks).items():
            if module.path in except_for:
                continue
            build = self._judged[module] = self._finder.identify(module, evidence)
            if self._picked[module] not in (None, *build.build_ids):
                refuted.add(module.path)
            addresses = (
                CodeAddress(AddressBasis("", at.kind, mapped=at.mapped), at.offset, at.is_return)
                for at in set(evidence)
            )
            self._batcher.fetch(each for at in addresses for each in first_addresses(build, at))
        return refuted

    def answer(self, result: StackResult) -> tuple[StackResult, str | None]:
        """Answers a frame in a module that was judged. Also gives the reason if it has no name."""
        at = int(result.address or "0", 16)
        mapping = self._memory_map.find(at - result.return_address) if self._judged else None
        if mapping is None or not (build := self._judged.get(mapping.module)):
            return result, None
        address = code_address(self._memory_map, mapping, at, result.return_address)
        found, reason, build_hint = agreed_answer(self._batcher, build, address)
        answered = replace(
            result,
            build_id=build.build_id,
            symbol=found.symbol,
            frames=found.frames,
            reasons=found.reasons,
            hint=build_hint or found.hint,
        )
        return answered, reason

    def _evidence(self, stacks: Sequence[UnwoundStack]) -> dict[ProcessModule, list[Observation]]:
        evidence = defaultdict[ProcessModule, list[Observation]](list)
        for stack in stacks if self._picked else ():
            guessed = set(stack.guessed)
            for position, (at, is_return) in enumerate(stack.frames()):
                mapping = self._memory_map.find(at - is_return)
                if mapping and mapping.module in self._picked:
                    seen = Observation(
                        "file_offset",
                        mapping.file_offset(at),
                        is_return,
                        doubt=Doubt.MAYBE_GARBAGE if position in guessed else Doubt.NONE,
                        is_outermost=position == len(stack.addresses) - 1,
                        mapped=self._memory_map.mapped_as(mapping),
                    )
                    evidence[mapping.module].append(seen)
        return evidence

    @cached_property
    def _words(self) -> StackWords:
        words, processor = StackWords(), UNWINDABLE[self._core.architecture]
        for thread in self._core.threads[:_THREADS_SURVEYED]:
            top = thread.registers.get(processor.registers[processor.sp], 0)
            stack = self._core.memory.saved_from(top, _STACK_BYTES_SURVEYED)
            words.add(self._memory_map, stack.read(0, stack.size), processor.word_size)
        return words
