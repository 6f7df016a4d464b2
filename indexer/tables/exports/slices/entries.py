"""Finds the entries of one unit that a symbolizer reads, and encodes them afresh."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations, Entry
from indexer.dwarf.forms import FormValue
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.unit import Unit
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.slices import codes
from indexer.tables.exports.slices.output import Output
from indexer.tables.reasons import Reason

_TAG_SUBPROGRAM = cython.declare(uint64_t, dw.TAG_SUBPROGRAM)
_TAG_INLINED_SUBROUTINE = cython.declare(uint64_t, dw.TAG_INLINED_SUBROUTINE)
_TAG_IMPORTED_UNIT = cython.declare(uint64_t, dw.TAG_IMPORTED_UNIT)


class Copy:
    """An entry, encoded anew. Its `references` are written first, then `low_pc`, then `values`.

    A reference is an attribute's name and the result of `FormValue.reference`. `attributes` has the
    name and form of each of the `values`, as the abbreviation will list them.
    """

    def __init__(self, tag: uint64_t, parent: uint64_t) -> None:
        self.references: list[tuple[int, int]] = []
        self.low_pc: int | None = None
        self.attributes = self.values = b""
        self.tag = tag
        self.parent = parent
        self.offset: uint64_t = 0  # in the slice, once it is written


class UnitEntries:
    """Numbers the entries of a unit by their position in the file. The root has position 0.

    `seeds` are the entries to keep in any case: the imports and, if `with_code`, all live functions
    and inlined calls. Otherwise the unit only supplies names, and no entry keeps its addresses.
    """

    def __init__(self, unit: Unit, code: SpanMap, with_code: cython.bint, output: Output) -> None:
        self._unit = unit
        self._output = output
        self._ranges = Ranges(unit, code)
        self.kept: dict[int, Copy] = {}
        self.seeds = [0]
        self.names_files = False
        self._offsets = Vector()
        self._parents = Vector()
        self._has_code = Vector()
        self._attributes = Encoder()
        self._values = Encoder(output.big_endian)
        self._entry = Entry()
        self._low_pc = self._entry.want((dw.AT_LOW_PC,))
        self._high_pc = self._entry.want((dw.AT_HIGH_PC,))
        self._range_list = self._entry.want((dw.AT_RANGES,))
        self._walk(with_code)
        self._strings = self._want(codes.STRINGS)
        self._numbers = self._want(codes.NUMBERS)
        self._flags = self._want(codes.FLAGS)
        self._references = self._want(codes.REFERENCES)

    def _want(self, names: tuple[int, ...]) -> list[tuple[int, FormValue]]:
        return [(name, self._entry.want((name,))) for name in names]

    def _walk(self, with_code: cython.bint) -> None:
        table: Abbreviations = self._unit.abbreviations
        cursor: Cursor = self._unit.cursor.fork(self._unit.root_offset)
        addressed: Vector = table.having((dw.AT_LOW_PC, dw.AT_RANGES))
        enclosing: Vector = Vector()  # pairs of `parent` and `in_function`
        parent: uint64_t = 0
        in_function: uint64_t = 0
        while cursor.pos < cursor.end and (enclosing.size or not self._offsets.size):
            offset: uint64_t = cursor.pos
            code: uint64_t = cursor.uleb()
            if code == 0 and enclosing.size:
                enclosing.size -= 2
                parent = enclosing.data[enclosing.size]
                in_function = enclosing.data[enclosing.size + 1]
                continue
            abbreviation: uint64_t = table.find(cursor, code)
            tag: uint64_t = table.tags.data[abbreviation]
            has_children: cython.bint = table.children.data[abbreviation] != 0
            is_function: cython.bint = tag in (_TAG_SUBPROGRAM, _TAG_INLINED_SUBROUTINE)
            is_import: cython.bint = tag == _TAG_IMPORTED_UNIT
            if not (has_children or is_function or is_import) and enclosing.size:
                table.skip(cursor, abbreviation)
                continue
            has_code: cython.bint = False
            # What lies inside a discarded function is discarded, wherever its ranges point.
            may_live: cython.bint = with_code and (in_function != 0 or tag == _TAG_SUBPROGRAM)
            if may_live and addressed.data[abbreviation]:
                table.read(cursor, abbreviation, self._entry)
                has_code = self._ranges.of(self._low_pc, self._high_pc, self._range_list).size > 0
            else:
                table.skip(cursor, abbreviation)
            if is_import or (is_function and has_code):
                self.seeds.append(self._offsets.size)
            self._offsets.push(offset)
            self._parents.push(parent)
            self._has_code.push(has_code)
            if has_children:
                enclosing.push(parent)
                enclosing.push(in_function)
                parent = self._offsets.size - 1
                if tag == _TAG_SUBPROGRAM:
                    in_function = has_code

    def position(self, offset: uint64_t) -> uint64_t:
        """The position of the function, or of the root, that lies at this offset in the section."""
        first: uint64_t = 0
        count: uint64_t = self._offsets.size
        while count > 1:
            half: uint64_t = count >> 1
            first += half if self._offsets.data[first + half] <= offset else 0
            count -= half
        if self._offsets.at(first) != offset:
            raise MalformedError(f".debug_info: a reference to {offset:#x} finds no function")
        return first

    def copy(self, position: uint64_t) -> Copy:
        """Encodes the entry anew, and adds it to `kept`."""
        tag: uint64_t = self._unit.read(self._offsets.at(position), self._entry)
        copy: Copy = Copy(tag, self._parents.at(position))
        name: uint64_t
        value: FormValue
        if self._has_code.at(position):
            self._copy_addresses(copy)
        for name, value in self._references:
            if value.reference(self._unit.offset):
                copy.references.append((name, value.reference(self._unit.offset)))
        for name, value in self._strings:
            if value.kind:
                self._copy_string(name, value)
        for name, value in self._numbers:
            if value.kind:
                self._declare(name, codes.FORM_UDATA)
                self._values.uleb(value.number)
                self.names_files |= name == dw.AT_DECL_FILE
        for name, value in self._flags:
            if value.kind and value.number:
                self._declare(name, codes.FORM_FLAG_PRESENT)
        copy.attributes = self._attributes.take()
        copy.values = self._values.take()
        self.kept[position] = copy
        return copy

    def _declare(self, name: uint64_t, form: uint64_t) -> None:
        self._attributes.uleb(name)
        self._attributes.uleb(form)

    def _copy_addresses(self, copy: Copy) -> None:
        bounds: Vector = self._ranges.of(self._low_pc, self._high_pc, self._range_list)
        if self._range_list.kind:
            encoding = self._unit.encoding
            offset = self._output.range_list(bounds, encoding.version, encoding.address_size)
            self._declare(dw.AT_RANGES, codes.FORM_SEC_OFFSET)
            self._values.uint(offset, 4)
        else:
            copy.low_pc = bounds.at(0)
            self._declare(dw.AT_HIGH_PC, codes.FORM_UDATA)
            self._values.uleb(bounds.at(1) - bounds.at(0))

    def _copy_string(self, name: uint64_t, value: FormValue) -> None:
        if value.is_in_supplement() and self._unit.sections.supplementary_str is None:
            self._output.reasons.add(Reason.MISSING_DWZ)
            return
        try:
            text: bytes = self._unit.string(value)
        except MalformedError as error:
            self._output.reasons.add(Reason.MALFORMED, str(error))
            return
        self._declare(name, codes.FORM_STRP)
        self._values.uint(self._output.string(text), 4)
