"""Finds the ELF files that a dump's process had loaded, and where each of them lay."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from indexer.arch import UNWINDABLE
from indexer.elf.dumps.core import MappedFile
from indexer.elf.dumps.core_memory import LoadedHeader, header_at, header_by_table
from indexer.elf.dumps.link_map import loaded_libraries
from indexer.elf.file import PF_X, Segment
from symserver.cores.dump import Dump
from symserver.process.remapped import may_hold_a_copy
from symserver.wire.crashes.segments import LinkedSegment

_AT_PHDR, _AT_PHNUM = 3, 5
_MOST_PIECES = 64  # of one load of a file, in which its headers and notes are sought


class LoadedImage(NamedTuple):
    header: LoadedHeader
    path: str  # as the dump lists it; without such a list it is the build-id, or `??`

    @property
    def code(self) -> list[LinkedSegment]:
        loads = (load for load in self.header.loads if load.flags & PF_X)
        return [LinkedSegment(load.offset, load.address, load.file_size) for load in loads]

    def code_at(self, address: int) -> LinkedSegment | None:
        """The last segment of code to begin at or below a run-time address, or else the first."""
        code = self.code
        below = [each for each in code if self.header.bias + each.address <= address]
        return below[-1] if below else next(iter(code), None)


class LoadedImages:
    def __init__(self, core: Dump) -> None:
        self._core = core
        self._files = sorted(core.files)
        # By its start, the header of each mapping that begins an ELF file. Some are mere data.
        self.headers: dict[int, LoadedHeader] = dict(self._listed_headers())
        listed = (each for each in self.headers.values() if self._is_mapped_by_segments(each))
        found = {each.start: each for each in (listed if core.files else self._saved_headers())}
        for header in self._known_to_the_loader():
            known = found.get(header.start) or self.headers.get(header.start)
            found[header.start] = known if known and known.is_complete else header
        headers = _outermost(found[start] for start in sorted(found))
        self.images = [LoadedImage(header, self._path_of(header)) for header in headers]
        self._starts = [image.header.start for image in self.images]

    def at(self, address: int) -> LoadedImage | None:
        """The image that begins last at or below the address. It may end below it too."""
        place = bisect_right(self._starts, address)
        return self.images[place - 1] if place else None

    @property
    def program(self) -> LoadedImage | None:
        """The file that the kernel started."""
        table = self._core.auxiliary_vector.get(_AT_PHDR, 0)
        if (image := self.at(table)) is None:
            return None
        linked, loads = table - image.header.bias, image.header.loads
        return image if any(0 <= linked - s.address < s.memory_size for s in loads) else None

    def between(self, start: int, end: int) -> list[LoadedImage]:
        """The images that may have a part at these addresses."""
        first = max(bisect_right(self._starts, start) - 1, 0)
        return self.images[first : bisect_right(self._starts, end - 1)]

    def holding(self, file: MappedFile) -> LoadedImage | None:
        """The image of which this mapping is a part."""
        image = self.at(file.end - 1)
        if image and any(_maps(file, image.header, load) for load in image.header.loads):
            return image if image.path == file.path else None
        return None

    def _listed_headers(self) -> Iterator[tuple[int, LoadedHeader]]:
        by_path = defaultdict[str, list[tuple[int, int, int]]](list)
        for file in self._files:
            by_path[file.path].append(file[:3])
        for pieces in by_path.values():
            for place, (start, _, offset) in enumerate(pieces):
                if not offset:
                    own = pieces[place : place + _MOST_PIECES]
                    if header := header_at(self._core.memory, start, own):
                        yield start, header

    def _saved_headers(self) -> Iterator[LoadedHeader]:
        """qemu writes no list of the mapped files, nor does Linux when it would be very long."""
        core = self._core
        for saved in core.memory.segments:
            if saved.address != core.vdso_address and (
                header := header_at(core.memory, saved.address)
            ):
                yield header

    def _known_to_the_loader(self) -> Iterator[LoadedHeader]:
        """These are found even if their first page is not saved, or is no longer their file's."""
        core, word_size = self._core, UNWINDABLE[self._core.architecture].word_size
        table, count = (core.auxiliary_vector.get(key, 0) for key in (_AT_PHDR, _AT_PHNUM))
        if program := header_by_table(core.memory, table, count, word_size):
            yield program
            libraries = loaded_libraries(core.memory, program, word_size)
            yield from (each for each in libraries if each.start != core.vdso_address)

    def _files_at(self, header: LoadedHeader) -> Iterator[tuple[MappedFile, bool]]:
        """The mapping in which each segment would end, and whether it has the segment's offsets."""
        for load in header.loads:
            last = header.bias + load.address + load.file_size - 1
            place = bisect_right(self._files, last, key=lambda file: file.start)
            if load.file_size and place and last < (file := self._files[place - 1]).end:
                yield file, _maps(file, header, load)

    def _is_mapped_by_segments(self, header: LoadedHeader) -> bool:
        """Not every header in memory begins a loaded file. A program may map one to read it, and
        with lld or mold a later segment may begin in the file's first page."""
        found = set(self._files_at(header))
        fitting = [file for file, fits in found if fits]
        misfitting = {file.path for file, fits in found if not fits}
        is_contradicted = any(file.path in misfitting for file in fitting)
        return len(fitting) >= min(len(header.loads), 2) > 0 and not is_contradicted

    def _path_of(self, header: LoadedHeader) -> str:
        paths = [file.path for file, fits in self._files_at(header) if fits]
        return min(paths, key=may_hold_a_copy, default=header.build_id or "??")


def _outermost(headers: Iterable[LoadedHeader]) -> Iterator[LoadedHeader]:
    """Leaves out those that lie within an earlier one's file. They must come lowest first."""
    covered = 0
    for header in headers:
        if header.loads and header.start >= covered:
            covered = header.bias + header.loads[-1].address + header.loads[-1].file_size
            yield header


def _maps(file: MappedFile, header: LoadedHeader, load: Segment) -> bool:
    start = header.bias + load.address
    overlaps = file.start < start + load.file_size and start < file.end
    return overlaps and file.start - file.offset == start - load.offset
