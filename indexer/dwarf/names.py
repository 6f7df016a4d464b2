"""Finds a function's names, following references into other units and the supplementary file."""

from cython.cimports.libc.stdint import uint64_t

from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Entry
from indexer.dwarf.depth import circular_references, too_many_references
from indexer.dwarf.forms import FormValue
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.unit import Unit


class Declaration:
    """What the source says of a function in `unit`. Each `read` overwrites the attributes."""

    def __init__(self, info: DebugInfo, unit: Unit, max_depth: uint64_t) -> None:
        self._max_depth = max_depth
        self._info = info
        self._unit = unit
        self._entry = Entry()
        self._name = self._entry.want((dw.AT_NAME,))
        self._linkage_name = self._entry.want((dw.AT_LINKAGE_NAME, dw.AT_MIPS_LINKAGE_NAME))
        self._line = self._entry.want((dw.AT_DECL_LINE,))
        self._origin = self._entry.want((dw.AT_ABSTRACT_ORIGIN,))
        self._specification = self._entry.want((dw.AT_SPECIFICATION,))

    def read(self, reference: uint64_t) -> None:
        self.name = self.linkage_name = b""
        self.line: uint64_t = 0
        self.needs_supplement = False
        info = self._info
        unit: Unit = self._unit
        links: uint64_t = 0
        marked: uint64_t = 0
        while reference and not (self.name and self.linkage_name):
            offset: uint64_t = reference >> 1
            if reference & 1:
                if info.supplement is None:
                    self.needs_supplement = True
                    return
                info = info.supplement
                marked = 0
            if links and offset == marked:
                raise circular_references(offset)
            links += 1
            if links > self._max_depth:
                raise too_many_references(offset, self._max_depth)
            if links & (links - 1) == 0:  # Brent's algorithm finds a cycle without a list
                marked = offset
            if reference & 1 or not unit.offset <= offset < unit.end:
                unit = info.unit_containing(offset)
            unit.read(offset, self._entry)
            self.name = self.name or self._text(unit, self._name)
            self.linkage_name = self.linkage_name or self._text(unit, self._linkage_name)
            self.line = self.line or self._line.number
            reference = self._origin.reference(unit.offset)
            reference = reference or self._specification.reference(unit.offset)

    def _text(self, unit: Unit, value: FormValue) -> bytes:
        text: bytes = unit.string(value)
        if value.is_in_supplement() and not text:
            self.needs_supplement = True
        return text
