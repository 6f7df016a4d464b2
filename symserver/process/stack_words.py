"""Gathers evidence of a module's build from a stack that has not been unwound yet."""

from collections import defaultdict

from symserver.process.model import Doubt, MemoryMap, Observation, ProcessMapping


class StackWords:
    """The words on stacks that point into code without a build-id. Most are return addresses."""

    def __init__(self) -> None:
        self.by_path = defaultdict[str, set[Observation]](set)

    def add(self, memory_map: MemoryMap, stack: bytes, word_size: int) -> None:
        whole = memoryview(stack)[: len(stack) - len(stack) % word_size]
        for word in set(whole.cast("Q" if word_size == 8 else "I")):
            if (mapping := memory_map.find(word - 1)) and not mapping.module.build_id:
                self.by_path[mapping.path].add(_observation(mapping, word))


def _observation(mapping: ProcessMapping, word: int) -> Observation:
    offset = mapping.file_offset(word)
    return Observation("file_offset", offset, is_return=True, doubt=Doubt.LIKELY_NO_RETURN)
