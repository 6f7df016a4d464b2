"""A process's memory as a core file holds it, and the ELF headers that lie in it."""

from bisect import bisect_right
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, SliceSource
from indexer.elf.file import PT_LOAD, PT_NOTE, ElfFile, Section, Segment
from indexer.elf.ids import read_ids

_PAGE_SIZE = 16 * 1024
_USER_ADDRESSES = 1 << 57
# Real headers and notes take less than this. It bounds what a damaged header can make us read.
_HEADER_AREA = 1 << 20


class CoreMemory(ByteSource):
    """Memory, read by address. Reading what the core did not save raises MalformedError."""

    size = _USER_ADDRESSES

    def __init__(self, file: ByteSource, segments: list[Segment]) -> None:
        self._file = file
        loads = (segment for segment in segments if segment.type == PT_LOAD)
        self.segments = sorted(loads, key=lambda segment: segment.address)

    def segment_at(self, address: int) -> Segment | None:
        after = bisect_right(self.segments, address, key=lambda segment: segment.address)
        segment = self.segments[after - 1] if after else None
        return segment if segment and address < segment.address + segment.memory_size else None

    def saved_from(self, address: int, most: int) -> ByteSource:
        """Up to `most` saved bytes from `address` on, all in one segment. There may be none."""
        if segment := self.segment_at(address):
            start = segment.offset + address - segment.address
            end = min(segment.offset + segment.file_size, self._file.size, start + most)
            if start < end:
                return SliceSource(self._file, start, end - start)
        return SliceSource(self._file, 0, 0)

    def page(self, offset: int) -> tuple[int, memoryview]:
        saved = self.saved_from(offset, _PAGE_SIZE)
        if not saved.size:
            raise MalformedError(f"the core does not hold address {offset:#x}")
        return offset, saved.page(0)[1]


class LoadedHeader(NamedTuple):
    build_id: str | None
    # Whether the core holds all of the file's notes. If so, a missing id means that it has none.
    is_complete: bool
    segments: list[Segment]


class _LoadedElf(ElfFile):
    def _read_sections(self, offset: int, size: int, count: int, names_at: int) -> list[Section]:
        return []  # the section table is not loaded into memory


def header_at(memory: CoreMemory, address: int) -> LoadedHeader | None:
    """Linux saves the first page of every mapped ELF file, so that its build-id can be read."""
    saved = memory.saved_from(address, _HEADER_AREA)
    try:
        elf = _LoadedElf(saved)
        segments = elf.segments
        notes = [segment for segment in segments if segment.type == PT_NOTE]
        elf.segments = [note for note in notes if note.offset + note.file_size <= saved.size]
        return LoadedHeader(next(iter(read_ids(elf)), None), elf.segments == notes, segments)
    except MalformedError:
        return None
