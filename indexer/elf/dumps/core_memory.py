"""A process's memory as a core file holds it, and the ELF headers that lie in it."""

import contextlib
import struct
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, MemorySource, SliceSource
from indexer.elf.file import MAGIC, PT_LOAD, PT_NOTE, ElfFile, Section, Segment
from indexer.elf.ids import read_ids

_PAGE_SIZE = 16 * 1024
_USER_ADDRESSES = 1 << 57
# Real headers and notes take less than this. It bounds what a damaged header can make us read.
_HEADER_AREA = 1 << 20
_MOST_SEGMENTS = 256
_PT_PHDR = 6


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
    loads: list[Segment]  # the loadable ones, the lowest first
    bias: int  # a run-time address less this is the address that the file gives

    @property
    def start(self) -> int:
        """Where the file's first byte lies, or would lie if it were mapped."""
        return self.bias + _image_base(self.loads)


# The start and end of one mapping of a file, and its offset in the file.
_Piece = tuple[int, int, int]


class _MappedBytes(ByteSource):
    """A file, as far as the core holds what was mapped of it."""

    size = _USER_ADDRESSES

    def __init__(self, memory: CoreMemory, pieces: Sequence[_Piece]) -> None:
        self._memory = memory
        self._pieces = pieces

    def page(self, offset: int) -> tuple[int, memoryview]:
        for start, end, first in self._pieces:
            if start <= (address := start + offset - first) < end:
                saved = self._memory.saved_from(address, min(end - address, _PAGE_SIZE))
                if saved.size:
                    return offset, saved.page(0)[1]
        raise MalformedError(f"the core does not hold offset {offset:#x} of the file")


class _LoadedElf(ElfFile):
    def _read_sections(self, offset: int, size: int, count: int, names_at: int) -> list[Section]:
        return []  # the section table is not loaded into memory

    def _read_segments(self, offset: int, size: int, count: int) -> list[Segment]:
        if count > _MOST_SEGMENTS:
            raise MalformedError(f"no loaded file has {count} segments")
        return super()._read_segments(offset, size, count)


def header_at(
    memory: CoreMemory, address: int, pieces: Sequence[_Piece] = ()
) -> LoadedHeader | None:
    """Linux saves the first page of every mapped ELF file, so that its build-id can be read.

    patchelf moves the notes, and even the program headers, to a segment at the file's end. `pieces`
    are the file's mappings, if those are known, and show where that segment lies.
    """
    if not (saved := memory.saved_from(address, _HEADER_AREA)).size:
        return None
    # Without them, a later segment is sought as far from the header as it is in the file.
    file = _MappedBytes(memory, pieces or [(address, _USER_ADDRESSES, 0)])
    try:
        elf = _LoadedElf(file)
        bias = address - _image_base(_loads(elf))
        return _read_header(memory, elf, bias, file if pieces else saved)
    except MalformedError:
        return None


def header_by_table(
    memory: CoreMemory, address: int, count: int, word_size: int
) -> LoadedHeader | None:
    """Reads a program by its program headers alone, which the auxiliary vector points at."""
    is_64 = word_size == 8
    fields = struct.Struct("<16s16xQ14xHH6x" if is_64 else "<16s12xI10xHH6x")
    entry_size = 56 if is_64 else 32
    if not 0 < count <= _MOST_SEGMENTS:
        return None
    header = fields.pack(MAGIC + bytes([1 + is_64, 1]), fields.size, entry_size, count)
    try:
        elf = _LoadedElf(MemorySource(header + memory.read(address, count * entry_size)))
        if own := next((each for each in elf.segments if each.type == _PT_PHDR), None):
            found = _read_header(memory, elf, address - own.address, MemorySource(b""))
            # If something else lies where the file should begin, the table is damaged or misplaced.
            first = memory.saved_from(found.start, len(MAGIC))
            return found if MAGIC.startswith(first.read(0, first.size)) else None
    except MalformedError:
        return None
    # A static program's table does not list itself, but follows the ELF header.
    return header_at(memory, address - fields.size)


def _loads(elf: ElfFile) -> list[Segment]:
    loads = (segment for segment in elf.segments if segment.type == PT_LOAD)
    return sorted(loads, key=lambda load: load.address)


def _image_base(loads: list[Segment]) -> int:
    return loads[0].address - loads[0].offset if loads else 0


def _read_header(memory: CoreMemory, elf: ElfFile, bias: int, file: ByteSource) -> LoadedHeader:
    """A note is read from `file` if that has it, and otherwise from where it was loaded."""
    segments, loads = elf.segments, _loads(elf)
    notes = [segment for segment in segments if segment.type == PT_NOTE]
    held, content = [], b""
    for note in notes:
        places = [(file, note.offset)]
        if any(0 <= note.address - load.address < load.file_size for load in loads):
            places.append((memory, bias + note.address))
        for source, at in places if len(content) + note.file_size <= _HEADER_AREA else ():
            with contextlib.suppress(MalformedError):
                if 0 <= at <= source.size - note.file_size:
                    content += source.read(at, note.file_size)
                    held.append(note._replace(offset=len(content) - note.file_size))
                    break
    elf.source, elf.segments = MemorySource(content), held
    build_id = next(iter(read_ids(elf)), None)
    return LoadedHeader(build_id, len(held) == len(notes), segments, loads, bias)
