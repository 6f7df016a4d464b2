"""Compares where a process had a file's code mapped with the segments of a candidate build.

A flat profile has no return addresses, so for a file with no build-id this may be all the evidence.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.elf.file import PF_X, PT_LOAD
from indexer.elf.local import open_elf
from symserver.process.candidates import Candidates
from symserver.process.file_layout import (
    NOT_MAPPED,
    PAGE_SIZES,
    Mapped,
    MappedCode,
    pages_of,
    shifts_to,
)
from symserver.process.model import Observation, ProcessMapping
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider

OTHER_MAPPING = "its code has another size or place than the mapping in the input"
_MOST_LAYOUTS = 16  # of the candidates for one module


class MappingEvidence:
    def __init__(self) -> None:
        self._ranges = defaultdict[str, set[tuple[int, int]]](set)  # of file offsets, by path
        self._first_hand: set[str] = set()

    def add(self, mappings: Iterable[ProcessMapping], *, is_first_hand: bool) -> None:
        """Mappings are first-hand if the kernel listed them. Tools such as pprof join mappings and
        move their starts, so theirs only choose among candidates, and never rule out them all."""
        for each in mappings:
            if each.module.kind == "file" and not each.module.build_id:
                self._ranges[each.path].add((each.offset, each.offset + each.end - each.start))
                if is_first_hand:
                    self._first_hand.add(each.path)

    def misfits(self, path: str, builds: Sequence[NamedBuild]) -> set[int]:
        """The positions of the builds that cannot have been mapped in that way.

        One mapping that fits is enough, since a core also lists data, and code may be split later.
        """
        if not (seen := self._ranges.get(path)):
            return set()
        known = {n: build for n, build in enumerate(builds) if build.code_mappings}
        misfits = {n for n, build in known.items() if seen.isdisjoint(_page_ranges(build))}
        return misfits if path in self._first_hand or len(misfits) < len(known) else set()


class MovedBuilds(NamedTuple):
    """Candidates whose stored files have their code `shift` bytes later than the one that ran."""

    build_ids: set[str]
    shift: int
    mapped: Mapped
    sample: list[Observation]  # the evidence, with the offsets that it has in those files

    def back(self, offset: int) -> int:
        """Undoes the shift. A negative number stands for no offset."""
        return offset if offset < 0 else offset - self.shift


def moved_builds(
    symbolizer: SymbolProvider, path: str, candidates: Candidates, sample: Sequence[Observation]
) -> Iterator[MovedBuilds]:
    """If the input has offsets but no mappings, the file at the path may show how its build lay."""
    if not any(seen.kind == "file_offset" for seen in sample):
        return
    build_ids = [build.build_id for build in candidates.builds[:_MOST_LAYOUTS]]
    if not (mapped := NOT_MAPPED.union(*(seen.mapped for seen in sample))):
        if candidates.local_id not in candidates.stored_ids or not candidates.local_id:
            return
        build_ids, mapped = [candidates.local_id], _local_layout(path)
    by_shift = defaultdict[int, set[str]](set)
    for build_id in build_ids:
        shifts = set(shifts_to(symbolizer.code_segments(build_id), mapped).values())
        if len(shifts) == 1 and (shift := shifts.pop()):
            by_shift[shift].add(build_id)
    for shift, builds in by_shift.items():
        moved = [
            replace(seen, offset=seen.offset + shift) if seen.kind == "file_offset" else seen
            for seen in sample
        ]
        yield MovedBuilds(builds, shift, mapped, moved)


def _local_layout(path: str) -> Mapped:
    """How the code of the file at the path would be mapped, by its own headers."""
    with contextlib.suppress(OSError, ValueError, MalformedError), open_elf(path) as elf:
        code = (each for each in elf.segments if each.type == PT_LOAD and each.flags & PF_X)
        segments = (LinkedSegment(each.offset, each.address, each.file_size) for each in code)
        return frozenset(MappedCode(each.offset, each.size, None, each) for each in segments)
    return NOT_MAPPED


def _page_ranges(build: NamedBuild) -> set[tuple[int, int]]:
    return {
        pages_of(offset, size, page) for offset, size in build.code_mappings for page in PAGE_SIZES
    }
