"""Attribute forms: how a value is stored, and what it means (DWARF 5, section 7.5).

A form is translated once, when its abbreviation is parsed, into a code: `kind << 8 | storage`.
"""

from functools import cache

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap
from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import EMPTY
from indexer.dwarf.sections import DebugSections

# The kinds of value. Kind 0 means that the entry lacks the attribute.
_PLAIN = cython.declare(uint64_t, 1)
_ADDRESS = cython.declare(uint64_t, 2)
_ADDRESS_INDEX = cython.declare(uint64_t, 3)
_UNIT_REFERENCE = cython.declare(uint64_t, 4)
_FILE_REFERENCE = cython.declare(uint64_t, 5)
_SUPPLEMENT_REFERENCE = cython.declare(uint64_t, 6)
_INLINE_STRING = cython.declare(uint64_t, 7)
_STRING = cython.declare(uint64_t, 8)
_LINE_STRING = cython.declare(uint64_t, 9)
_SUPPLEMENT_STRING = cython.declare(uint64_t, 10)
_STRING_INDEX = cython.declare(uint64_t, 11)
_LIST_INDEX = cython.declare(uint64_t, 12)
_ADDRESS_INDEX_PLUS = cython.declare(uint64_t, 13)  # an index, and in the upper half an offset

# The ways to store a value. A number up to 16 means a fixed size of that many bytes.
_ULEB = cython.declare(uint64_t, 17)
_SLEB = cython.declare(uint64_t, 18)
_TERMINATED = cython.declare(uint64_t, 19)
_INDIRECT = cython.declare(uint64_t, 20)
_ULEB_AND_FOUR = cython.declare(uint64_t, 21)
_BLOCK = cython.declare(uint64_t, 32)  # add the width of the block's length, or 0 for a ULEB128


def _form_table(version: int, address: int, offset: int) -> dict[int, tuple[int, int]]:
    return {
        0x01: (_ADDRESS, address),  # addr
        0x03: (_PLAIN, _BLOCK + 2),  # block2
        0x04: (_PLAIN, _BLOCK + 4),  # block4
        0x05: (_PLAIN, 2),  # data2
        0x06: (_PLAIN, 4),  # data4
        0x07: (_PLAIN, 8),  # data8
        0x08: (_INLINE_STRING, _TERMINATED),  # string
        0x09: (_PLAIN, _BLOCK),  # block
        0x0A: (_PLAIN, _BLOCK + 1),  # block1
        0x0B: (_PLAIN, 1),  # data1
        0x0C: (_PLAIN, 1),  # flag
        0x0D: (_PLAIN, _SLEB),  # sdata
        0x0E: (_STRING, offset),  # strp
        0x0F: (_PLAIN, _ULEB),  # udata
        0x10: (_FILE_REFERENCE, address if version == 2 else offset),  # ref_addr
        0x11: (_UNIT_REFERENCE, 1),  # ref1
        0x12: (_UNIT_REFERENCE, 2),  # ref2
        0x13: (_UNIT_REFERENCE, 4),  # ref4
        0x14: (_UNIT_REFERENCE, 8),  # ref8
        0x15: (_UNIT_REFERENCE, _ULEB),  # ref_udata
        0x16: (_PLAIN, _INDIRECT),  # indirect
        0x17: (_PLAIN, offset),  # sec_offset
        0x18: (_PLAIN, _BLOCK),  # exprloc
        0x19: (_PLAIN, 0),  # flag_present
        0x1A: (_STRING_INDEX, _ULEB),  # strx
        0x1B: (_ADDRESS_INDEX, _ULEB),  # addrx
        0x1C: (_SUPPLEMENT_REFERENCE, 4),  # ref_sup4
        0x1D: (_SUPPLEMENT_STRING, offset),  # strp_sup
        0x1E: (_PLAIN, 16),  # data16
        0x1F: (_LINE_STRING, offset),  # line_strp
        0x20: (_PLAIN, 8),  # ref_sig8
        0x21: (_PLAIN, 0),  # implicit_const
        0x22: (_LIST_INDEX, _ULEB),  # loclistx
        0x23: (_LIST_INDEX, _ULEB),  # rnglistx
        0x24: (_SUPPLEMENT_REFERENCE, 8),  # ref_sup8
        **{0x24 + size: (_STRING_INDEX, size) for size in (1, 2, 3, 4)},  # strx1 to strx4
        **{0x28 + size: (_ADDRESS_INDEX, size) for size in (1, 2, 3, 4)},  # addrx1 to addrx4
        0x1F01: (_ADDRESS_INDEX, _ULEB),  # GNU_addr_index
        0x1F02: (_STRING_INDEX, _ULEB),  # GNU_str_index
        0x1F20: (_SUPPLEMENT_REFERENCE, offset),  # GNU_ref_alt
        0x1F21: (_SUPPLEMENT_STRING, offset),  # GNU_strp_alt
        0x2001: (_ADDRESS_INDEX_PLUS, _ULEB_AND_FOUR),  # LLVM_addrx_offset
    }


class FormValue:
    """One attribute as it is stored. For an inline string, `number` is the string's offset."""

    def __init__(self) -> None:
        self.kind: uint64_t = 0
        self.number: uint64_t = 0

    def is_address(self) -> cython.bint:
        return self.kind in (_ADDRESS, _ADDRESS_INDEX, _ADDRESS_INDEX_PLUS)

    def is_list_index(self) -> cython.bint:
        return self.kind == _LIST_INDEX

    def is_in_supplement(self) -> cython.bint:
        return self.kind == _SUPPLEMENT_STRING

    def reference(self, unit_offset: uint64_t) -> uint64_t:
        """Packs the target's section offset and its file into one number, or returns 0 for none.

        The number is twice the offset, plus 1 if the target is in the supplementary file.
        """
        if self.kind == _UNIT_REFERENCE:
            return (unit_offset + self.number) << 1
        if self.kind == _FILE_REFERENCE:
            return self.number << 1
        if self.kind == _SUPPLEMENT_REFERENCE:
            return self.number << 1 | 1
        return 0


class Encoding:
    """The sizes that a unit's header fixes, and with them the storage of every form."""

    def __init__(self, version: uint64_t, address_size: uint64_t, offset_size: uint64_t) -> None:
        if address_size not in (2, 4, 8):
            raise MalformedError(f"a DWARF unit claims addresses of {address_size} bytes")
        self.version = version
        self.address_size = address_size
        self.offset_size = offset_size
        self._codes = IntMap()
        for form, (kind, storage) in _form_table(version, address_size, offset_size).items():
            self._codes.put(form, kind << 8 | storage)

    def code(self, cursor: Cursor, form: uint64_t) -> uint64_t:
        code: uint64_t = self._codes.get(form)
        if code == 0:
            raise cursor.error(f"unknown form {form:#x}")
        return code

    def is_fixed(self, code: uint64_t) -> cython.bint:
        return code & 0xFF <= 16

    def width(self, code: uint64_t) -> uint64_t:
        return code & 0xFF

    def read(self, cursor: Cursor, code: uint64_t, value: FormValue) -> None:
        """Reads one value. A form that takes no bytes leaves `value.number` as it is."""
        while code & 0xFF == _INDIRECT:
            code = self.code(cursor, cursor.uleb())
        storage: uint64_t = code & 0xFF
        value.kind = code >> 8
        if storage <= 8:
            if storage:
                value.number = cursor.uint(storage)
        elif storage >= _BLOCK:
            cursor.skip(cursor.uleb() if storage == _BLOCK else cursor.uint(storage - _BLOCK))
        elif storage == _ULEB:
            value.number = cursor.uleb()
        elif storage == _SLEB:
            value.number = cursor.sleb()
        elif storage == _TERMINATED:
            value.number = cursor.pos
            cursor.skip_string()
        elif storage == _ULEB_AND_FOUR:
            value.number = cursor.uleb()
            value.number |= cursor.uint(4) << 32
        else:
            cursor.skip(storage)


shared_encoding = cache(Encoding)


class Pools:
    """One unit's view of the sections that hold strings and addresses."""

    def __init__(self, sections: DebugSections, encoding: Encoding) -> None:
        self.address_base: uint64_t = 0
        self.string_base: uint64_t = 0
        self._encoding = encoding
        self._addresses = Cursor(sections.addr, ".debug_addr", sections.big_endian)
        self._strings = Cursor(sections.str, ".debug_str")
        self._line_strings = Cursor(sections.line_str, ".debug_line_str")
        self._string_offsets = Cursor(
            sections.str_offsets, ".debug_str_offsets", sections.big_endian
        )
        self._has_supplement = sections.supplementary_str is not None
        self._supplementary = Cursor(
            sections.supplementary_str or EMPTY, "the supplementary .debug_str"
        )

    def address_at(self, index: uint64_t) -> uint64_t:
        self._addresses.seek(self.address_base + index * self._encoding.address_size)
        return self._addresses.uint(self._encoding.address_size)

    def address(self, value: FormValue) -> uint64_t:
        if value.kind == _ADDRESS_INDEX_PLUS:
            return self.address_at(value.number << 32 >> 32) + (value.number >> 32)
        return self.address_at(value.number) if value.kind == _ADDRESS_INDEX else value.number

    def string(self, origin: Cursor, value: FormValue) -> bytes:
        """The text of `value`, which was read from `origin`. Empty if it has none."""
        offset: uint64_t = value.number
        section: Cursor = self._strings
        if value.kind == _INLINE_STRING:
            return origin.fork(offset).string()
        if value.kind == _STRING_INDEX:
            self._string_offsets.seek(self.string_base + offset * self._encoding.offset_size)
            offset = self._string_offsets.uint(self._encoding.offset_size)
        elif value.kind == _LINE_STRING:
            section = self._line_strings
        elif value.kind == _SUPPLEMENT_STRING:
            if not self._has_supplement:
                return b""
            section = self._supplementary
        elif value.kind != _STRING:
            return b""
        section.seek(offset)
        return section.string()
