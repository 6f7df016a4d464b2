"""The DWARF sections of one ELF file, as bytes that a parser can read anywhere."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple

from indexer.base.errors import LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.source import EMPTY, Bytes, ByteSource, LazySource, MemorySource
from indexer.dwarf.sections import SECTION_FIELDS, DebugSections
from indexer.dwarf.split import SplitFile
from indexer.elf.compression import compression_of, debug_section
from indexer.elf.file import ElfFile, Section
from indexer.elf.relocate import relocate
from indexer.store.blobs.seekable import FrameCache, SeekableSource
from indexer.store.cache.derived import DerivedCache, LockedFile
from indexer.tables.pages.layout import WORTH_PAGING
from indexer.tables.pages.reader import DamagedPagesError, PagedSection, PageIndex
from indexer.tables.pages.writer import PageWriter


class InStore(NamedTuple):
    """Where a stored file lies, and where what is derived from it may be kept."""

    digest: str
    blob: SeekableSource
    cache: DerivedCache
    frames: FrameCache


class DebugFile:
    """A large compressed section of a stored file is read a page at a time.

    Its page index is in the blob, or else is made on the first read and kept in the cache for all
    other processes. Any other section that needs inflating or relocating is held in memory whole.
    """

    def __init__(self, elf: ElfFile, limits: Limits, stored: InStore | None = None) -> None:
        self.elf = elf
        self.bytes_inflated = 0  # in passes over whole sections; the frame cache counts the pages
        self._limits = limits
        self._stored = stored
        self._held: list[LockedFile] = []

    def close(self) -> None:
        """Lets the cache remove the page indexes that this file has open."""
        while self._held:
            self._held.pop().release()

    @cached_property
    def sections(self) -> DebugSections:
        return self._read_sections("")

    @cached_property
    def split(self) -> SplitFile:
        infos = self.all_named(".debug_info.dwo")
        return SplitFile(self._read_sections(".dwo"), infos, self.named(".debug_cu_index"))

    def named(self, name: str) -> ByteSource:
        section = debug_section(self.elf, name)
        return self.content(section) if section else EMPTY

    def all_named(self, name: str) -> list[ByteSource]:
        """A file that has not been linked may have several sections of one name."""
        names = (name, name.replace(".debug_", ".zdebug_"))
        return [self.content(s) for s in self.elf.sections if s.name in names and s.has_content]

    def content(self, section: Section) -> ByteSource:
        compressed = compression_of(self.elf, section)
        if compressed is None and self.elf.relocations_of(section) is None:
            return self.elf.stored(section)
        size = compressed.size if compressed else section.size
        if size > self._limits.max_file_size:
            raise LimitError(f"{section.name} inflates to {size} bytes, more than max_file_size")
        return LazySource(size, partial(self._open, section, size))

    def needs_preparing(self) -> bool:
        """Whether reading any of .debug_info may take a pass over all of it."""
        return isinstance(self.sections.info, LazySource) and not self._has_stored_pages("info")

    def prepare_all(self) -> None:
        """Makes the missing page indexes in parallel, before a parser asks for them one by one."""
        large = [
            source
            for field in SECTION_FIELDS
            if isinstance(source := getattr(self.sections, field), LazySource)
            and source.size >= WORTH_PAGING
            and not self._has_stored_pages(field)
        ]
        with ThreadPoolExecutor(2) as threads:  # .debug_info takes longer than all the rest
            for task in [threads.submit(source.force) for source in large]:
                error = task.exception()
                if error and not isinstance(error, MalformedError):  # a parser will report damage
                    raise error

    @cached_property
    def _stored_index(self) -> PageIndex | None:
        if self._stored and (blob := self._stored.blob).appendix_size:
            with contextlib.suppress(DamagedPagesError):
                return PageIndex(blob.read_appendix, blob.appendix_size)
        return None

    def _has_stored_pages(self, field: str) -> bool:
        section, index = debug_section(self.elf, f".debug_{field}"), self._stored_index
        return section is not None and index is not None and section.number in index

    def _read_sections(self, suffix: str) -> DebugSections:
        sources = {field: self.named(f".debug_{field}{suffix}") for field in SECTION_FIELDS}
        return DebugSections(self.elf.big_endian, **sources)

    def _open(self, section: Section, size: int) -> ByteSource:
        if (stored := self._stored) is None or size < WORTH_PAGING:
            return MemorySource(_join(self._chunks(section)))
        compressed = compression_of(self.elf, section)
        key = f"{stored.digest[:32]}-section-{section.number}-pages"
        stream = compressed.payload if compressed else EMPTY

        def through(index: PageIndex, other: LazySource | None = None) -> ByteSource:
            replace = other.force if other else None
            return PagedSection(index, section.number, stream, key, stored.frames, replace)

        made_here = LazySource(
            size, lambda: through(self._derive_index(section, stored.cache, key))
        )
        with contextlib.suppress(DamagedPagesError):
            if (index := self._stored_index) is not None and section.number in index:
                return through(index, made_here)
            if shared := stored.cache.open_shared(key):
                return through(PageIndex(shared.read, shared.size), made_here)
        return made_here.force()

    def _derive_index(self, section: Section, cache: DerivedCache, key: str) -> PageIndex:
        source: ByteSource
        if held := cache.hold_written(key, partial(self._write_index, section)):
            self._held.append(source := held)
        else:
            self._write_index(section, in_memory := io.BytesIO())
            source = MemorySource(in_memory.getvalue())
        return PageIndex(source.read, source.size)

    def _write_index(self, section: Section, file: BinaryIO) -> None:
        writer = PageWriter(file)
        compressed = None if self.elf.relocations_of(section) else compression_of(self.elf, section)
        is_added = compressed is not None and writer.add_in_place(section.number, compressed)
        self.bytes_inflated += writer.bytes_read
        if not is_added:
            writer.add_copy(section.number, self._chunks(section))
        writer.finish()

    def _chunks(self, section: Section) -> Iterator[Bytes]:
        chunks: Iterable[Bytes]
        if compressed := compression_of(self.elf, section):
            self.bytes_inflated += compressed.size
            chunks = compressed.inflate()
        else:
            chunks = self.elf.stored(section).stream(0, section.size)
        if table := self.elf.relocations_of(section):
            content = _join(chunks)
            relocate(self.elf, table, content)
            chunks = [content]
        yield from chunks


def _join(chunks: Iterable[Bytes]) -> bytearray:
    content = bytearray()
    for chunk in chunks:
        content += chunk
    return content
