"""Functions, inlined calls and lines from DWARF, with its dwz and DWO companions."""

import contextlib
from dataclasses import replace
from functools import partial

from indexer.base.arrays import Vector
from indexer.base.errors import MalformedError
from indexer.base.text import to_text
from indexer.dwarf.function_search import find_functions, is_in_several
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.lines import LineTable
from indexer.dwarf.names import Declaration
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.scopes import Scopes
from indexer.dwarf.unit import Unit
from indexer.elf.layout import read_layout
from indexer.store.manifest import DWO_PREFIX, dwo_key
from indexer.tables.debug_file import DebugFile
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.resolvers.dwarf_frames import FrameBuilder
from indexer.tables.resolvers.dwarf_units import claim_units
from indexer.tables.resolvers.protocol import Resolver, UnitDecoder
from indexer.tables.symbols import code_map
from indexer.tables.unit_map import Range, UnitClaims


class DwarfResolver(Resolver):
    """Slices, variables and source names also open a build's DWARF through this class."""

    def units(self, claims: UnitClaims) -> None:
        file = self.reader.primary
        file.prepare_all()
        claim_units(file.sections, code_map(read_layout(file.elf, None)), claims)

    def unit_count(self) -> int:
        return len(self.reader.unit_map.offsets)

    def decoder(self, writer: FrameWriter) -> UnitDecoder:
        builder = FrameBuilder(writer, self.reader.symbols, self.reader.limits.max_inline_depth)
        return partial(self._decode, builder, self.open_info())

    def open_info(self, with_unit_map: bool = True) -> DebugInfo:
        """The build's units, joined with those of its supplementary file."""
        sections = self.reader.primary.sections
        offsets = self.reader.unit_map.offsets if with_unit_map else None
        for key, digest in self.reader.manifest.companions.items():
            if digest and not key.startswith(DWO_PREFIX):
                supplement = self.reader.file(digest).sections
                sections = replace(sections, supplementary_str=supplement.str)
                return DebugInfo(sections, offsets, DebugInfo(supplement))
        return DebugInfo(sections, offsets)

    def split_file(self, skeleton: Unit) -> DebugFile | None:
        """The .dwo or .dwp file that has the skeleton's entries, if it is stored."""
        digest = self.reader.manifest.companions.get(dwo_key(skeleton.dwo_id or 0))
        return self.reader.short_lived_file(digest) if digest else None

    def open_split_unit(self, skeleton: Unit) -> tuple[DebugInfo, Unit] | None:
        file = self.split_file(skeleton)
        return file.split.open(skeleton) if file else None

    def read_scopes(self, linked: Unit, unit: Unit, parts: list[Range] | None = None) -> Scopes:
        """`linked` is the unit's skeleton, or the unit itself if it is not split."""
        symbols = self.reader.symbols
        ranges = Ranges(linked, symbols.code)
        ranges.of_unit()
        return Scopes(unit, symbols.code, symbols.spans, ranges.doubtful_below(), parts)

    def _scopes_for(
        self, linked: Unit, unit: Unit, ranges: list[Range], lines: LineTable
    ) -> Scopes:
        """For the single addresses of a partial decode, reads only the functions that they need."""
        code, addresses = self.reader.symbols.code, [low for low, _ in ranges]
        if (
            any(high - low > 1 for low, high in ranges)
            # It takes the other functions to tell which line sequence is the right one, both where
            # the linker has folded functions into one and where discarded code lies on real code.
            or any(is_in_several(lines.starts, lines.ends, address) for address in addresses)
            or code.find(0)
        ):
            return self.read_scopes(linked, unit)
        search = partial(find_functions, unit, Ranges(unit, code), Vector(addresses).freeze(8))
        with contextlib.suppress(MalformedError):  # a wrong jump ends in the middle of an entry
            scopes = self.read_scopes(linked, unit, search(only_outermost=True))
            if all(map(scopes.spans.find, addresses)):
                return scopes
        return self.read_scopes(linked, unit, search(only_outermost=False))

    def _decode(
        self, builder: FrameBuilder, info: DebugInfo, number: int, ranges: list[Range]
    ) -> Explanation | None:
        linked = unit = info.open_unit(info.offsets[number])
        explanation = Explanation(int(Reason.MISSING_DWZ), "") if unit.lacks_directory() else None
        lines = LineTable(self.reader.symbols.code)
        try:
            lines.read(unit)
        except MalformedError as error:
            explanation = Explanation(int(Reason.MALFORMED), str(error))
        if unit.dwo_id is not None:
            split = self.open_split_unit(unit)
            if split is None:
                return Explanation(int(Reason.MISSING_SPLIT_DWARF), split_unit_name(unit))
            info, unit = split
        declaration = Declaration(info, unit, self.reader.limits.max_reference_depth)
        scopes = self._scopes_for(linked, unit, ranges, lines)
        builder.add_unit(ranges, scopes, lines, declaration)
        return explanation


def split_unit_name(skeleton: Unit) -> str:
    return f"{to_text(skeleton.dwo_name())} (DWO id {skeleton.dwo_id:016x})"
