"""The DWARF sections of one ELF file, as bytes that a parser can read anywhere."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

from indexer.base.errors import LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.source import EMPTY, Bytes, ByteSource, LazySource, MemorySource
from indexer.dwarf.sections import SECTION_FIELDS, DebugSections
from indexer.dwarf.split import SplitFile
from indexer.elf.compression import compression_of, debug_section
from indexer.elf.file import ElfFile, Section
from indexer.elf.relocate import relocate
from indexer.store.cache.derived import DerivedCache, LockedFile

# Inflating less than this again is quicker than keeping a file for it.
_WORTH_CACHING = 256 * 1024


class DebugFile:
    """A section that is compressed or needs relocating is prepared as a whole when first read.

    Given a `cache` and the file's `digest`, the result is kept there for all other processes.
    """

    def __init__(
        self, elf: ElfFile, limits: Limits, cache: DerivedCache | None = None, digest: str = ""
    ) -> None:
        self.elf = elf
        self.bytes_inflated = 0
        self._limits = limits
        self._cache = cache
        self._digest = digest
        self._held: list[LockedFile] = []

    def close(self) -> None:
        """Lets the cache remove the sections that this file has prepared."""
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
        return LazySource(size, partial(self._prepare, section, size))

    def needs_preparing(self) -> bool:
        return isinstance(self.sections.info, LazySource)

    def prepare_all(self) -> None:
        """Inflates the large sections in parallel, before a parser asks for them one by one."""
        sources = (getattr(self.sections, field) for field in SECTION_FIELDS)
        large = [s for s in sources if isinstance(s, LazySource) and s.size >= _WORTH_CACHING]
        with ThreadPoolExecutor(2) as threads:  # .debug_info takes longer than all the rest
            for task in [threads.submit(source.force) for source in large]:
                error = task.exception()
                if error and not isinstance(error, MalformedError):  # a parser will report damage
                    raise error

    def _read_sections(self, suffix: str) -> DebugSections:
        sources = {field: self.named(f".debug_{field}{suffix}") for field in SECTION_FIELDS}
        return DebugSections(self.elf.big_endian, **sources)

    def _prepare(self, section: Section, size: int) -> ByteSource:
        if self._cache is not None and size >= _WORTH_CACHING:
            key = f"{self._digest[:32]}-section-{section.number}"
            if held := self._cache.hold(key, size, partial(self._chunks, section)):
                self._held.append(held)
                return held
        return MemorySource(_join(self._chunks(section)))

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
