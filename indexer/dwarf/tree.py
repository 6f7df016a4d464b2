"""Random access to one unit's entries: all attributes of one, its children, and its parent."""

from collections.abc import Container, Iterable
from typing import NamedTuple

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.dwarf.abbrev import Abbreviations
from indexer.dwarf.forms import Encoding, FormValue
from indexer.dwarf.unit import Unit

# The width of the length of block2, block4, block (or exprloc) and block1. 0 means a ULEB128.
_BLOCK_FORMS = {0x03: 2, 0x04: 4, 0x09: 0, 0x0A: 1}
_FORM_SDATA, _FORM_INDIRECT = 0x0D, 0x16


class Attribute(NamedTuple):
    stored: FormValue
    number: int  # negative only in a signed form
    block: bytes | None
    reference: int  # see `FormValue.reference`
    is_list_index: bool
    width: int = 0  # in bytes, of a number whose form does not say whether it is signed


class Tree:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.root: uint64_t = unit.root_offset
        self.base_address: uint64_t = unit.base_address
        self._cursor = unit.cursor.fork(unit.root_offset)
        self._indirect: uint64_t = unit.encoding.code(self._cursor, _FORM_INDIRECT)
        self._signed: uint64_t = unit.encoding.code(self._cursor, _FORM_SDATA)
        self._length_widths: dict[int, int] = {}
        for form, width in _BLOCK_FORMS.items():
            self._length_widths[unit.encoding.code(self._cursor, form)] = width
        self._ends = Vector()
        self._parents = Vector()

    def read(self, offset: uint64_t) -> tuple[int, dict[int, Attribute]]:
        """The tag and the attributes of the entry at that section offset."""
        cursor: Cursor = self._cursor
        table: Abbreviations = self.unit.abbreviations
        if offset < self.root:
            raise cursor.error(f"a reference to {offset:#x} points into a unit's header")
        cursor.seek(offset)
        abbreviation: uint64_t = table.find(cursor, cursor.uleb())
        attributes = {}
        at: uint64_t = table._first_attribute.at(abbreviation)
        while at < table._first_attribute.at(abbreviation + 1):
            name: uint64_t = table._names.at(at)
            attributes[name] = self._attribute(table._forms.at(at), table._constants.at(at))
            at += 1
        return table.tags.at(abbreviation), attributes

    def _attribute(self, code: uint64_t, implicit: uint64_t) -> Attribute:
        cursor: Cursor = self._cursor
        encoding: Encoding = self.unit.encoding
        while code == self._indirect:
            code = encoding.code(cursor, cursor.uleb())
        value: FormValue = FormValue()
        width = self._length_widths.get(code)
        if width is not None:
            block = cursor.take(cursor.uint(width) if width else cursor.uleb())
            return Attribute(value, 0, block, 0, False)
        if encoding.width(code) == 16:
            return Attribute(value, 0, cursor.take(16), 0, False)
        value.number = implicit
        encoding.read(cursor, code, value)
        if code == self._signed or encoding.width(code) == 0:
            return Attribute(value, cython.cast(int64_t, value.number), None, 0, False)
        reference: uint64_t = value.reference(self.unit.offset)
        size: uint64_t = encoding.width(code) if encoding.is_fixed(code) else 0
        return Attribute(value, value.number, None, reference, value.is_list_index(), size)

    def string(self, value: FormValue) -> bytes | None:
        """Returns None if the string lies in a supplementary file that is not stored."""
        if value.is_in_supplement() and self.unit.sections.supplementary_str is None:
            return None
        return self.unit.string(value)

    def address_at(self, index: uint64_t) -> int:
        return self.unit.pools.address_at(index)

    def address(self, value: FormValue) -> int:
        return self.unit.pools.address(value)

    def children(
        self, offset: uint64_t, tags: Container[int], at_any_depth: cython.bint = False
    ) -> list[int]:
        """The offsets of the entry's children that have one of these tags."""
        cursor: Cursor = self._cursor
        table: Abbreviations = self.unit.abbreviations
        found: list[int] = []
        depth: uint64_t = 0
        cursor.seek(offset)
        while cursor.pos < cursor.end:
            offset = cursor.pos
            code: uint64_t = cursor.uleb()
            if code:
                abbreviation: uint64_t = table.find(cursor, code)
                is_wanted: cython.bint = depth == 1 or (at_any_depth and depth > 1)
                if is_wanted and table.tags.data[abbreviation] in tags:
                    found.append(offset)
                table.skip(cursor, abbreviation)
                depth += table.children.data[abbreviation] != 0
            elif depth:
                depth -= 1
            if depth == 0:
                break
        return found

    def having(
        self,
        names: Iterable[int],
        tags: Container[int],
        without: Iterable[int] = (),
        only_first: cython.bint = False,
    ) -> list[int]:
        """The entries, at any depth, that have one of these attributes and one of these tags."""
        cursor: Cursor = self._cursor
        table: Abbreviations = self.unit.abbreviations
        wanted: Vector = table.having(names)
        unwanted: Vector = table.having(without)
        found: list[int] = []
        cursor.seek(self.root)
        while cursor.pos < cursor.end and not (only_first and found):
            offset: uint64_t = cursor.pos
            code: uint64_t = cursor.uleb()
            if code:
                abbreviation: uint64_t = table.find(cursor, code)
                fits: cython.bint = wanted.data[abbreviation] > unwanted.data[abbreviation]
                if fits and table.tags.data[abbreviation] in tags:
                    found.append(offset)
                table.skip(cursor, abbreviation)
        return found

    def parent(self, offset: uint64_t) -> int:
        """The offset of the entry's parent; 0 for the root."""
        if not self._ends.size:
            self._outline()
        holder: uint64_t = self._starts.rank(offset - 1, 0, self._starts.size) - 1
        while holder and self._ends.at(holder) <= offset:
            holder = self._parents.at(holder)
        return self._starts.at(holder)

    def _outline(self) -> None:
        """Notes where each entry with children starts and ends, in vectors that count from 1."""
        cursor: Cursor = self._cursor
        table: Abbreviations = self.unit.abbreviations
        starts: Vector = Vector((0,))
        ends: Vector = Vector((0,))
        parents: Vector = Vector((0,))
        current: uint64_t = 0
        cursor.seek(self.root)
        while cursor.pos < cursor.end:
            offset: uint64_t = cursor.pos
            code: uint64_t = cursor.uleb()
            if code == 0:
                ends.put(current, cursor.pos)
                current = parents.at(current)
                continue
            abbreviation: uint64_t = table.find(cursor, code)
            table.skip(cursor, abbreviation)
            if table.children.data[abbreviation]:
                starts.push(offset)
                ends.push(cursor.end)
                parents.push(current)
                current = starts.size - 1
        self._starts = starts.freeze(8)
        self._ends = ends
        self._parents = parents
