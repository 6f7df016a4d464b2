"""Abbreviation tables, which give each kind of entry its tag and its list of attributes."""

from collections.abc import Iterable

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.cursor import Cursor
from indexer.dwarf.forms import Encoding, FormValue

_DW_FORM_IMPLICIT_CONST = cython.declare(uint64_t, 0x21)


class Entry:
    """The attributes that a reader cares about. Each entry read into it overwrites them."""

    def __init__(self) -> None:
        self.slots = IntMap()  # each wanted attribute's place in `values`, from 1
        self.values: list[FormValue] = []

    def want(self, names: Iterable[int]) -> FormValue:
        """Returns the value that will receive whichever of these attributes an entry has."""
        self.values.append(FormValue())
        for name in names:
            self.slots.put(name, len(self.values))
        return self.values[-1]


class Abbreviations:
    """One table of abbreviations. Its methods refer to an abbreviation by its position in it."""

    def __init__(self, cursor: Cursor, encoding: Encoding) -> None:
        self._encoding = encoding
        self._ignored = FormValue()
        self.tags = Vector()
        self.children = Vector()
        self._by_code = IntMap()
        self.numbered: uint64_t = 0  # how many at the start have the usual codes 1, 2, 3 and so on
        self.fixed_sizes = Vector()  # an entry's size plus 1, or 0 if the size varies
        # The attributes of all abbreviations, each with its name, form code and implicit constant.
        self._names, self._forms, self._constants = Vector(), Vector(), Vector()
        self._first_attribute = Vector((0,))
        # To skip an entry, alternately skip a count of bytes and read a form, unless that is 0.
        self._steps = Vector()
        self._first_step = Vector((0,))
        while cursor.pos < cursor.end:
            code: uint64_t = cursor.uleb()
            if code == 0:
                break
            self.tags.push(cursor.uleb())
            self.children.push(cursor.u8())
            if code == self.tags.size == self.numbered + 1:
                self.numbered = code
            else:
                self._by_code.put(code, self.tags.size)
            self._parse_attributes(cursor)

    def _parse_attributes(self, cursor: Cursor) -> None:
        fixed: uint64_t = 0
        while True:
            name: uint64_t = cursor.uleb()
            form: uint64_t = cursor.uleb()
            if name == 0 and form == 0:
                break
            code: uint64_t = self._encoding.code(cursor, form)
            self._names.push(name)
            self._forms.push(code)
            self._constants.push(cursor.sleb() if form == _DW_FORM_IMPLICIT_CONST else 1)
            if self._encoding.is_fixed(code):
                fixed += self._encoding.width(code)
            else:
                self._steps.push(fixed)
                self._steps.push(code)
                fixed = 0
        is_fixed: cython.bint = self._steps.size == self._first_step.data[self._first_step.size - 1]
        self.fixed_sizes.push(fixed + 1 if is_fixed else 0)
        if fixed:
            self._steps.push(fixed)
            self._steps.push(0)
        self._first_attribute.push(self._names.size)
        self._first_step.push(self._steps.size)

    def find(self, cursor: Cursor, code: uint64_t) -> uint64_t:
        if code - 1 < self.numbered:
            return code - 1
        position: uint64_t = self._by_code.get(code)
        if position == 0:
            raise cursor.error(f"unknown abbreviation {code}")
        return position - 1

    def skip(self, cursor: Cursor, abbreviation: uint64_t) -> None:
        steps: cython.p_ulonglong = self._steps.data
        step: uint64_t = self._first_step.data[abbreviation]
        while step < self._first_step.data[abbreviation + 1]:
            cursor.skip(steps[step])
            if steps[step + 1]:
                self._encoding.read(cursor, steps[step + 1], self._ignored)
            step += 2

    def read(self, cursor: Cursor, abbreviation: uint64_t, entry: Entry) -> None:
        value: FormValue
        for value in entry.values:
            value.kind = value.number = 0
        at: uint64_t = self._first_attribute.data[abbreviation]
        while at < self._first_attribute.data[abbreviation + 1]:
            slot: uint64_t = entry.slots.get(self._names.data[at])
            value = entry.values[slot - 1] if slot else self._ignored
            value.number = self._constants.data[at]
            self._encoding.read(cursor, self._forms.data[at], value)
            at += 1

    def having(self, names: Iterable[int]) -> Vector:
        """For each abbreviation, 1 if it has any of these attributes."""
        flags: Vector = Vector()
        flags.resize(self.tags.size)
        name: uint64_t
        abbreviation: uint64_t
        for name in names:
            at: uint64_t = 0
            for abbreviation in range(flags.size):
                while at < self._first_attribute.data[abbreviation + 1]:
                    flags.data[abbreviation] |= self._names.data[at] == name
                    at += 1
        return flags
