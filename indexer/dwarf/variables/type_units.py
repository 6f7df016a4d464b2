"""Finds a type by its signature, among the type units of a linked file, `.dwo` or `.dwp`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, SliceSource
from indexer.dwarf import constants as dw
from indexer.dwarf.info import DebugInfo, unit_offsets
from indexer.dwarf.sections import DebugSections
from indexer.dwarf.split import Share, narrow_to, read_index


class TypeUnits:
    def __init__(
        self, sections: DebugSections, named: Callable[[str], Sequence[ByteSource]]
    ) -> None:
        """`named` gives all sections `.debug_<name>`. A .dwo file has one for each type unit."""
        self._sections = sections
        self._named = named

    def find(self, signature: int) -> tuple[DebugInfo, int]:
        """The units that hold the type, and the offset of its entry."""
        places = self._loose if self._shares is None else self._packaged(signature, self._shares)
        if signature not in places:
            raise MalformedError(f"no type unit has the signature {signature:016x}")
        return places[signature]

    @cached_property
    def _shares(self) -> dict[int, Share] | None:
        for index in self._named("tu_index"):
            if index.size:
                return dict(read_index(Cursor(index, ".debug_tu_index", self._sections.big_endian)))
        return None

    def _packaged(
        self, signature: int, shares: dict[int, Share]
    ) -> dict[int, tuple[DebugInfo, int]]:
        if signature not in shares:
            return {}
        share = shares[signature]
        part = narrow_to(self._sections, share)
        if "types" in share:
            for types in self._named("types"):
                unit = SliceSource(types, *share["types"])
                part = replace(part, info=unit, types=unit)
        return dict(_signatures(part))

    @cached_property
    def _loose(self) -> dict[int, tuple[DebugInfo, int]]:
        places: dict[int, tuple[DebugInfo, int]] = {}
        for name in ("types", "info"):
            for source in self._named(name):
                part = replace(
                    self._sections, info=source, types=source if name == "types" else None
                )
                places.update(_signatures(part))
        return places


def _signatures(sections: DebugSections) -> Iterator[tuple[int, tuple[DebugInfo, int]]]:
    info = DebugInfo(sections, list(unit_offsets(sections)))
    section = Cursor(sections.info, "a type unit", sections.big_endian)
    for offset in info.offsets:
        header = section.fork(offset)
        offset_size = header.enter_unit()
        if header.uint(2) < 5:
            is_type = sections.info_is_types
        else:
            is_type = header.u8() in (dw.UT_TYPE, dw.UT_SPLIT_TYPE)
        if is_type:
            header.skip(1 + offset_size)  # the size of an address, and the abbreviations' offset
            signature = header.uint(8)
            if (entry := offset + header.uint(offset_size)) < header.end:
                yield signature, (info, entry)
