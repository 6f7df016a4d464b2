"""Writes the chosen entries as the units of a slice."""

from collections.abc import Sequence

from indexer.base.arrays import Vector
from indexer.base.errors import MalformedError
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.unit import Unit
from indexer.tables.exports.slices import codes
from indexer.tables.exports.slices.entries import Copy
from indexer.tables.exports.slices.lines import copy_lines
from indexer.tables.exports.slices.output import Output
from indexer.tables.exports.slices.selection import Part
from indexer.tables.reasons import Reason


class UnitWriter:
    def __init__(self, output: Output, code: SpanMap) -> None:
        self._output = output
        self._code = code
        self._programs: dict[tuple[int, int, bool], int] = {}
        # For each reference: where it lies, its target, and the offset that it is relative to.
        self._references: list[tuple[int, Copy, int]] = []

    def write(self, parts: Sequence[Part]) -> None:
        for part in parts:
            self._write_unit(part)
        for site, target, base in self._references:
            self._output.info.patch(site, target.offset - base, 4)

    def _write_unit(self, part: Part) -> None:
        info = self._output.info
        kept = part.entries.kept
        address_size = part.unit.encoding.address_size
        # The forms that we write need version 4. Version 5 is kept, since it numbers files from 0.
        version = max(part.unit.encoding.version, 4)
        start = info.open_length()
        info.uint(version, 2)
        if version == 5:
            info.u8(dw.UT_PARTIAL if kept[0].tag == dw.TAG_PARTIAL_UNIT else dw.UT_COMPILE)
            info.u8(address_size)
            info.uint(0, 4)
        else:
            info.uint(0, 4)
            info.u8(address_size)
        self._complete_root(part, version)
        positions = sorted(kept)
        enclosing: list[int] = []
        for position, following in zip(positions, [*positions[1:], None], strict=True):
            while enclosing and enclosing[-1] != kept[position].parent:
                enclosing.pop()
                info.u8(0)
            has_children = following is not None and kept[following].parent == position
            self._write_entry(part, position, has_children, start)
            if has_children:
                enclosing.append(position)
        info.write(bytes(len(enclosing)))
        info.close_length(start)
        if part.ranges:
            self._output.add_aranges(start, part.ranges, address_size)

    def _write_entry(self, part: Part, position: int, has_children: bool, unit: int) -> None:
        info = self._output.info
        copy = part.entries.kept[position]
        links = part.links.get(position, ())
        attributes = b""
        for name, target, _ in links:
            attributes += bytes((name, codes.FORM_REF4 if target is part else codes.FORM_REF_ADDR))
        if copy.low_pc is not None:
            attributes += bytes((dw.AT_LOW_PC, codes.FORM_ADDR))
        copy.offset = info.size()
        info.uleb(self._output.abbreviation(copy.tag, has_children, attributes + copy.attributes))
        for _, target, entry in links:
            base = unit if target is part else 0
            self._references.append((info.size(), target.entries.kept[entry], base))
            info.uint(0, 4)
        if copy.low_pc is not None:
            info.address(copy.low_pc, part.unit.encoding.address_size)
        info.write(copy.values)

    def _complete_root(self, part: Part, version: int) -> None:
        """Gives the root its ranges, directory and lines, which a split unit's skeleton holds."""
        root = part.entries.kept[0]

        def add(name: int, form: int, value: int, width: int = 4) -> None:
            root.attributes += bytes((name, form))
            root.values += value.to_bytes(width, "big" if self._output.big_endian else "little")

        if part.ranges:
            address_size = part.unit.encoding.address_size
            bounds = Vector(bound for pair in part.ranges for bound in pair)
            offset = self._output.range_list(bounds, version, address_size)
            add(dw.AT_LOW_PC, codes.FORM_ADDR, 0, address_size)
            add(dw.AT_RANGES, codes.FORM_SEC_OFFSET, offset)
        skeleton = part.skeleton
        if skeleton is None or not (part.ranges or part.entries.names_files):
            return
        if skeleton.lacks_directory():
            self._output.reasons.add(Reason.MISSING_DWZ)
        try:
            if directory := skeleton.directory():
                add(dw.AT_COMP_DIR, codes.FORM_STRP, self._output.string(directory))
            if skeleton.line_offset is not None:
                offset = self._program(skeleton, skeleton.line_offset, bool(part.ranges))
                add(dw.AT_STMT_LIST, codes.FORM_SEC_OFFSET, offset)
        except MalformedError as error:
            self._output.reasons.add(Reason.MALFORMED, str(error))

    def _program(self, unit: Unit, offset: int, with_rows: bool) -> int:
        key = (id(unit.sections), offset, with_rows)  # after dwz, units may share a program
        if key not in self._programs:
            code = self._code if with_rows else None
            self._programs[key] = copy_lines(unit, offset, code, self._output.line)
        return self._programs[key]
