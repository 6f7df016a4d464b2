"""Functions, inlined calls and lines from DWARF, with its dwz and DWO companions."""

import contextlib
from collections.abc import Sequence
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
from indexer.tables.resolvers.held_pages import with_held_pages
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
        info = self.open_info()
        held = DebugInfo(with_held_pages(info.sections), info.offsets, info.supplement)
        return partial(self._decode, builder, held)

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

    def read_scopes(self, linked: Unit, unit: Unit, only: Sequence[int] = ()) -> Scopes:
        """`linked` is the unit's skeleton, or the unit itself if it is not split.

        Given `only` some sorted addresses, it reads just the functions that have one of them.
        """
        symbols = self.reader.symbols
        ranges = Ranges(linked, symbols.code)
        ranges.of_unit()
        scopes_in = partial(Scopes, unit, symbols.code, symbols.spans, ranges.doubtful_below())
        if not only:
            return scopes_in(None)
        search = partial(find_functions, unit, Ranges(unit, symbols.code), Vector(only).freeze(8))
        # Among discarded code, the function that the quick search finds may hide the real one.
        if only[0] >= ranges.doubtful_below():
            with contextlib.suppress(MalformedError):  # a wrong jump ends in the middle of an entry
                scopes = scopes_in(search(is_quick=True))
                if all(map(scopes.spans.find, only)):
                    return scopes
        return scopes_in(search(is_quick=False))

    def _lone_addresses(self, ranges: list[Range], lines: LineTable) -> list[int]:
        """The addresses of a partial decode, unless it needs all of the unit's functions.

        It takes those to tell which line sequence is the right one, both where the linker has
        folded functions into one and where it has left discarded code on real code at 0.
        """
        if self.reader.symbols.code.find(0) or any(
            high - low > 1 or is_in_several(lines.starts, lines.ends, low) for low, high in ranges
        ):
            return []
        return [low for low, _ in ranges]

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
        scopes = self.read_scopes(linked, unit, self._lone_addresses(ranges, lines))
        builder.add_unit(ranges, scopes, lines, declaration)
        return explanation


def split_unit_name(skeleton: Unit) -> str:
    return f"{to_text(skeleton.dwo_name())} (DWO id {skeleton.dwo_id:016x})"
