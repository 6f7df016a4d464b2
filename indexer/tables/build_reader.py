"""One build's files, opened in a worker, and the tables made from them."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from indexer.base.errors import LimitError, MalformedError
from indexer.base.source import Bytes, RangeReader
from indexer.base.spans import SpanBuilder
from indexer.base.text import to_text
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.lines import LineTable
from indexer.dwarf.names import Declaration
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.scopes import Scopes
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.unit import Unit
from indexer.elf.file import ElfFile
from indexer.elf.kallsyms import read_kallsyms
from indexer.elf.layout import read_layout
from indexer.elf.pclntab import Pclntab, open_pclntab
from indexer.store.blobs.protocol import open_content
from indexer.store.blobs.seekable import FrameCache
from indexer.store.manifest import DWO_PREFIX, Manifest, dwo_key
from indexer.store.storage import Storage
from indexer.tables import keys
from indexer.tables.debug_file import DebugFile
from indexer.tables.frame_builder import FrameBuilder
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.go_frames import GoFrameBuilder, go_symbols
from indexer.tables.kernel_symbols import build_kallsyms_table
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.symbol_builder import build_symbol_table
from indexer.tables.symbol_sources import gather_symbols
from indexer.tables.symbols import SymbolTable, code_map
from indexer.tables.unit_map import Range, UnitMap
from indexer.tables.unit_map_builder import build_unit_map

# A build may have thousands of .dwo files, and each is needed for one unit.
_OPEN_SPLIT_FILES = 4


class BuildReader:
    def __init__(self, storage: Storage, manifest: Manifest, frames: FrameCache) -> None:
        self.manifest = manifest
        self.limits = storage.limits
        self._storage = storage
        self._frames = frames
        self._files: dict[str, tuple[DebugFile, RangeReader]] = {}
        self._split_files: OrderedDict[str, None] = OrderedDict()
        self._inflated_by_closed = 0

    def close(self) -> None:
        for _, reader in self._files.values():
            reader.close()

    def bytes_decompressed(self) -> int:
        """A running total; only its growth means anything."""
        inflated = sum(file.bytes_inflated for file, _ in self._files.values())
        return self._frames.bytes_decompressed + inflated + self._inflated_by_closed

    def file(self, digest: str) -> DebugFile:
        if digest not in self._files:
            storage = self._storage
            content = open_content(storage.blobs, digest, self._frames)
            file = DebugFile(ElfFile(content), storage.limits, storage.derived, digest)
            self._files[digest] = file, content.reader
        return self._files[digest][0]

    @cached_property
    def symbol_data(self) -> Bytes:
        return self.derive(keys.symbols(self.manifest), self._build_symbols)

    @cached_property
    def unit_map_data(self) -> Bytes:
        return self.derive(keys.unit_map(self.manifest), self._build_unit_map)

    @cached_property
    def symbols(self) -> SymbolTable:
        return SymbolTable(self.symbol_data)

    @cached_property
    def unit_map(self) -> UnitMap:
        return UnitMap(self.unit_map_data)

    def open_info(self, with_unit_map: bool = True) -> DebugInfo:
        """The build's units, joined with those of its supplementary file."""
        sections = self.file(self.manifest.primary).sections
        offsets = self.unit_map.offsets if with_unit_map else None
        for key, digest in self.manifest.companions.items():
            if digest and not key.startswith(DWO_PREFIX):
                supplement = self.file(digest).sections
                sections = replace(sections, supplementary_str=supplement.str)
                return DebugInfo(sections, offsets, DebugInfo(supplement))
        return DebugInfo(sections, offsets)

    def decode(self, units: Iterable[int], only: Mapping[int, list[Range]] | None = None) -> bytes:
        """The frame table of these units, or of `only` some addresses in each.

        A unit that is damaged or past a limit costs only its own answers.
        """
        ranges = only or self.unit_map.ranges
        writer = FrameWriter()
        namer, max_depth = self.symbols.namer, self.limits.max_inline_depth
        builder = FrameBuilder(writer, self.symbols, namer, max_depth)
        info = self.open_info()
        for number in units:
            try:
                if (go_unit := self.unit_map.go_unit(number)) is None:
                    writer.end_unit(
                        number, self._decode_unit(builder, info, number, ranges[number])
                    )
                else:
                    GoFrameBuilder(writer, self._pclntab, namer, max_depth).add_unit(go_unit)
                    writer.end_unit(number, None)
            except MalformedError as error:
                writer.abandon_unit(number, Explanation(int(Reason.MALFORMED), str(error)))
            except LimitError as error:
                writer.abandon_unit(number, Explanation(int(Reason.TOO_LARGE), str(error)))
        return writer.finish()

    def open_split_unit(self, skeleton: Unit) -> tuple[DebugInfo, Unit] | None:
        digest = self.manifest.companions.get(dwo_key(skeleton.dwo_id or 0))
        if digest is None:
            return None
        if digest not in self._files or digest in self._split_files:
            self._split_files[digest] = None
            self._split_files.move_to_end(digest)
        opened = self.file(digest).split.open(skeleton)
        if len(self._split_files) > _OPEN_SPLIT_FILES:
            file, reader = self._files.pop(self._split_files.popitem(last=False)[0])
            self._inflated_by_closed += file.bytes_inflated
            reader.close()
        return opened

    def read_scopes(self, linked: Unit, unit: Unit) -> Scopes:
        """`linked` is the unit's skeleton, or if it has none the unit itself."""
        ranges = Ranges(linked, self.symbols.code)
        ranges.of_unit()
        return Scopes(unit, self.symbols.code, self.symbols.spans, ranges.doubtful_below())

    def _decode_unit(
        self, builder: FrameBuilder, info: DebugInfo, number: int, ranges: list[Range]
    ) -> Explanation | None:
        code = self.symbols.code
        unit = info.open_unit(self.unit_map.offset(number))
        explanation = Explanation(int(Reason.MISSING_DWZ), "") if unit.lacks_directory() else None
        lines = LineTable(code)
        try:
            lines.read(unit)
        except MalformedError as error:
            explanation = Explanation(int(Reason.MALFORMED), str(error))
        linked = unit
        if unit.dwo_id is not None:
            split = self.open_split_unit(unit)
            if split is None:
                wanted = f"{to_text(unit.dwo_name())} (DWO id {unit.dwo_id:016x})"
                return Explanation(int(Reason.MISSING_SPLIT_DWARF), wanted)
            info, unit = split
        scopes = self.read_scopes(linked, unit)
        declaration = Declaration(info, unit, self.limits.max_reference_depth)
        builder.add_unit(ranges, scopes, lines, declaration)
        return explanation

    def derive(self, key: str, build: Callable[[], bytes]) -> Bytes:
        data: Bytes | None = self._storage.derived.read(key)
        if data is None:
            data = build()
            self._storage.derived.keep(key, data)
        return data

    @cached_property
    def _pclntab(self) -> Pclntab:
        return open_pclntab(self.file(self.manifest.executable or "").elf)

    def _elf(self, digest: str | None) -> ElfFile | None:
        return self.file(digest).elf if digest else None

    def _build_symbols(self) -> bytes:
        manifest = self.manifest
        if manifest.is_kallsyms:
            content = open_content(self._storage.blobs, manifest.primary, self._frames)
            with contextlib.closing(content.reader):
                return build_kallsyms_table(read_kallsyms(content))
        layout = read_layout(self.file(manifest.primary).elf, self._elf(manifest.executable))
        found = gather_symbols(self._elf(manifest.symbols), self._elf(manifest.executable))
        if manifest.has_go_code and not found.go_code:  # stripped
            with contextlib.suppress(MalformedError):  # the unit map reports it
                table = self._pclntab
                found.symbols += list(go_symbols(table))
                found.go_code = range(table.entry(0), table.entry(table.count))
        return build_symbol_table(layout, found)

    def _build_unit_map(self) -> bytes:
        if self.manifest.is_kallsyms:
            return build_unit_map(DebugSections(big_endian=False), SpanBuilder().build())
        file = self.file(self.manifest.primary)
        file.prepare_all()
        open_go = (lambda: self._pclntab) if self.manifest.has_go_code else None
        return build_unit_map(file.sections, code_map(read_layout(file.elf, None)), open_go)
