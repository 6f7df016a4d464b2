"""Opens one build's files in a worker, and runs its resolvers to make its tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property

from indexer.base.errors import LimitError, MalformedError
from indexer.base.lru import LruCache
from indexer.base.source import Bytes
from indexer.elf.file import ElfFile
from indexer.store.blobs.protocol import open_content
from indexer.store.blobs.seekable import FrameCache, SeekableSource
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import keys
from indexer.tables.debug_file import DebugFile, InStore
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.names import build_name_index
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.resolvers import RESOLVERS
from indexer.tables.resolvers.protocol import Resolver
from indexer.tables.symbol_builder import SymbolList, build_symbol_table
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import Range, UnitClaims, UnitMap

_MOST_SHORT_LIVED_FILES = 4


class BuildReader:
    def __init__(
        self, storage: Storage, manifest: Manifest, frames: FrameCache, keeps_tables: bool = True
    ) -> None:
        self.manifest = manifest
        self.limits = storage.limits
        self._storage = storage
        self._frames = frames
        self._keeps_tables = keeps_tables
        self._contents: dict[str, SeekableSource] = {}
        self._files: dict[str, DebugFile] = {}
        self._short_lived = LruCache[str, str](_MOST_SHORT_LIVED_FILES, self._close_file)
        self._kept_open: list[str] | None = None
        self._inflated_by_closed = 0
        self._resolvers = [
            resolver(self)
            for resolver in RESOLVERS
            if resolver.format == manifest.format
            and resolver.embedded_table in (None, *manifest.embedded_tables)
        ]

    def close(self) -> None:
        for digest in list(self._contents):
            self._close_file(digest)
        # These refer back to the reader, whose tables would wait for the garbage collector.
        del self._resolvers, self._short_lived

    def bytes_decompressed(self) -> int:
        """A running total. Subtract an earlier value to learn what some work has cost."""
        inflated = sum(file.bytes_inflated for file in self._files.values())
        return self._frames.bytes_decompressed + inflated + self._inflated_by_closed

    def content(self, digest: str) -> SeekableSource:
        if digest not in self._contents:
            self._contents[digest] = open_content(self._storage.blobs, digest, self._frames)
        return self._contents[digest]

    def file(self, digest: str) -> DebugFile:
        """An ELF file, which stays open for as long as the reader does."""
        if digest not in self._files:
            stored = InStore(digest, self.content(digest), self._storage.derived, self._frames)
            self._files[digest] = DebugFile(ElfFile(stored.blob), self.limits, stored)
        return self._files[digest]

    def short_lived_file(self, digest: str) -> DebugFile:
        """Only the last few of these stay open, since a build may have thousands of .dwo files."""
        if digest not in self._contents or self._short_lived.get(digest):
            if self._kept_open is None:
                self._short_lived.put(digest, digest)
            else:
                self._kept_open.append(digest)
        return self.file(digest)

    @contextmanager
    def keeping_files_open(self) -> Iterator[None]:
        """Closes no short-lived file meanwhile, for work that goes back and forth among units."""
        self._kept_open = []
        try:
            yield
        finally:
            digests, self._kept_open = self._kept_open, None
            for digest in dict.fromkeys(digests):
                self._short_lived.put(digest, digest)

    @property
    def primary(self) -> DebugFile:
        return self.file(self.manifest.primary)

    @cached_property
    def symbol_data(self) -> Bytes:
        return self.derive(keys.symbols(self.manifest), self._build_symbols)

    @cached_property
    def unit_map_data(self) -> Bytes:
        return self.derive(keys.unit_map(self.manifest), self._build_unit_map)

    @cached_property
    def symbols(self) -> SymbolTable:
        return SymbolTable(self.symbol_data)

    def name_index_data(self) -> Bytes:
        return self.derive(keys.name_index(self.manifest), lambda: build_name_index(self.symbols))

    @cached_property
    def unit_map(self) -> UnitMap:
        return UnitMap(self.unit_map_data)

    def decode(self, units: Iterable[int], only: Mapping[int, list[Range]] | None = None) -> bytes:
        """The frame table of these units, or of `only` some addresses in each.

        A unit that is damaged or exceeds a limit gets no rows, and the others are unaffected.
        """
        ranges = only or self.unit_map.ranges
        writer = FrameWriter()
        decoder_of = cache(lambda resolver: resolver.decoder(writer))
        for unit in units:
            resolver, number = self._owner(unit)
            decode_unit = decoder_of(resolver)
            try:
                writer.end_unit(unit, decode_unit(number, ranges[unit]))
            except MalformedError as error:
                writer.abandon_unit(unit, Explanation(int(Reason.MALFORMED), str(error)))
            except LimitError as error:
                writer.abandon_unit(unit, Explanation(int(Reason.TOO_LARGE), str(error)))
        return writer.finish()

    def derive(self, key: str, build: Callable[[], bytes]) -> Bytes:
        """Reads a table from the cache, or builds it and keeps it there."""
        data: Bytes | None = self._storage.derived.read(key)
        if data is None:
            data = build()
            if self._keeps_tables and not self._storage.derived.keep(key, data):
                self._storage.derived.lend(key, data)
        return data

    def _owner(self, unit: int) -> tuple[Resolver, int]:
        """The resolver that a unit of the map belongs to, and its own number for the unit."""
        number = unit - 1
        for resolver in self._resolvers:
            if number < (count := resolver.unit_count()):
                return resolver, number
            number -= count
        raise MalformedError(f"the build has no unit {unit}")

    def _build_symbols(self) -> bytes:
        found = SymbolList()
        for resolver in self._resolvers:
            resolver.symbols(found)
        return build_symbol_table(found)

    def _build_unit_map(self) -> bytes:
        claims = UnitClaims()
        for resolver in self._resolvers:
            resolver.units(claims)
        return claims.finish()

    def _close_file(self, digest: str) -> None:
        if file := self._files.pop(digest, None):
            self._inflated_by_closed += file.bytes_inflated
            file.close()
        if digest in self._contents:
            self._contents.pop(digest).reader.close()
