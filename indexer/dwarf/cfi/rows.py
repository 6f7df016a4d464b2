"""Runs call frame instructions up to an address (DWARF 5, section 6.4.2)."""

import functools
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.dwarf.cfi import instructions as cfa
from indexer.dwarf.cfi.entries import Fde, FrameSection

_MOST_REMEMBERED = 256
_MOST_RULES = 256


class Kind(IntEnum):
    UNDEFINED = auto()
    OFFSET = auto()
    VALUE_OFFSET = auto()
    REGISTER = auto()
    EXPRESSION = auto()
    VALUE_EXPRESSION = auto()


class Rule(NamedTuple):
    kind: Kind
    number: int = 0  # an offset from the CFA, or a register's number
    expression: bytes = b""
    # Whether the register was saved within the stack, and not in the red zone below its pointer.
    was_pushed: bool = False

    @property
    def is_in_memory(self) -> bool:
        """Whether the rule gives the address of the register's value, and not the value itself."""
        return self.kind in (Kind.OFFSET, Kind.EXPRESSION)


@dataclass(slots=True)
class Row:
    """How to find the caller's registers. A register without a rule keeps its value."""

    cfa_register: int | None = None
    cfa_offset: int = 0
    cfa_expression: bytes | None = None
    rules: dict[int, Rule] = field(default_factory=dict)
    is_return_address_signed: bool = False

    def copy(self) -> "Row":
        cfa_rule = self.cfa_register, self.cfa_offset, self.cfa_expression
        return Row(*cfa_rule, self.rules.copy(), self.is_return_address_signed)

    def key(self) -> tuple[object, ...]:
        """All that the row says, in a form that can be hashed."""
        cfa_rule = self.cfa_register, self.cfa_offset, self.cfa_expression
        return cfa_rule, self.is_return_address_signed, *self.rules.items()


# The top two bits tell these three instructions apart, and the low six are their first operand.
_ADVANCE_LOC, _OFFSET, _RESTORE = 1, 2, 3
_ADVANCE_WIDTHS: dict[int, int] = {
    cfa.ADVANCE_LOC1: 1,
    cfa.ADVANCE_LOC2: 2,
    cfa.ADVANCE_LOC4: 4,
}


def row_at(section: FrameSection, fde: Fde, address: int, stack_register: int) -> Row:
    return row_and_span(section, fde, address, stack_register)[0]


def row_and_span(
    section: FrameSection, fde: Fde, address: int, stack_register: int
) -> tuple[Row, range]:
    """Also gives the addresses around this one for which the same instructions are run."""
    machine = _Machine(section, fde, stack_register)
    machine.run(fde.cie.instructions.fork(fde.cie.instructions.pos), address)
    machine.initial = dict(machine.row.rules)
    machine.run(fde.instructions.fork(fde.instructions.pos), address)
    if machine.location > address:
        return machine.row, range(machine.row_start, machine.location)
    return machine.row, range(max(machine.row_start, machine.location), fde.end)


@functools.lru_cache(1024)
def _saved_at(offset: int, was_pushed: bool) -> Rule:
    return Rule(Kind.OFFSET, offset, b"", was_pushed)


class _Machine:
    def __init__(self, section: FrameSection, fde: Fde, stack_register: int) -> None:
        self.row = Row()
        self.initial: dict[int, Rule] = {}
        self._section = section
        self._cie = fde.cie
        self.location = fde.start
        self.row_start = fde.start  # the highest location at which an instruction was run
        self._stack_register = stack_register
        self._remembered: list[Row] = []

    def run(self, code: Cursor, address: int) -> None:
        alignment, end = self._cie.code_alignment, code.end
        while code.pos < end and self.location <= address:
            if self.location > self.row_start:
                self.row_start = self.location
            op = code.u8()
            if op >> 6 == _ADVANCE_LOC:
                self.location += (op & 0x3F) * alignment
            elif op == cfa.DEF_CFA_OFFSET:
                self.row.cfa_offset = code.uleb()
            elif op >> 6 == _OFFSET:
                self._save(op & 0x3F, code.uleb())
            elif op >> 6 == _RESTORE:
                self._restore(op & 0x3F)
            elif op in _ADVANCE_WIDTHS:
                self.location += code.uint(_ADVANCE_WIDTHS[op]) * alignment
            elif op != cfa.NOP:
                self._run_rarer(op, code)
                if len(self.row.rules) > _MOST_RULES:
                    raise code.error("rules for too many registers")

    def _run_rarer(self, op: int, code: Cursor) -> None:
        row, factor = self.row, self._cie.data_alignment
        match op:
            case cfa.REMEMBER_STATE if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered.append(row.copy())
            case cfa.RESTORE_STATE if self._remembered:
                self.row = self._remembered.pop()
            case cfa.DEF_CFA | cfa.DEF_CFA_SF:
                row.cfa_register, row.cfa_expression = code.uleb(), None
                row.cfa_offset = code.uleb() if op == cfa.DEF_CFA else code.sleb() * factor
            case cfa.DEF_CFA_REGISTER:
                row.cfa_register, row.cfa_expression = code.uleb(), None
            case cfa.DEF_CFA_OFFSET_SF:
                row.cfa_offset = code.sleb() * factor
            case cfa.DEF_CFA_EXPRESSION:
                row.cfa_expression = code.take(code.uleb())
            case cfa.SET_LOC:
                self.location = self._section.pointer(code, self._cie.encoding)
            case cfa.OFFSET_EXTENDED:
                self._save(code.uleb(), code.uleb())
            case cfa.OFFSET_EXTENDED_SF:
                self._save(code.uleb(), code.sleb())
            case cfa.GNU_NEGATIVE_OFFSET_EXTENDED:
                self._save(code.uleb(), -code.uleb())
            case cfa.RESTORE_EXTENDED:
                self._restore(code.uleb())
            case cfa.UNDEFINED:
                row.rules[code.uleb()] = Rule(Kind.UNDEFINED)
            case cfa.SAME_VALUE:
                row.rules.pop(code.uleb(), None)
            case cfa.REGISTER:
                register = code.uleb()
                row.rules[register] = Rule(Kind.REGISTER, code.uleb())
            case cfa.VAL_OFFSET | cfa.VAL_OFFSET_SF:
                register = code.uleb()
                offset = code.uleb() if op == cfa.VAL_OFFSET else code.sleb()
                row.rules[register] = Rule(Kind.VALUE_OFFSET, offset * factor)
            case cfa.EXPRESSION | cfa.VAL_EXPRESSION:
                register = code.uleb()
                kind = Kind.EXPRESSION if op == cfa.EXPRESSION else Kind.VALUE_EXPRESSION
                row.rules[register] = Rule(kind, expression=code.take(code.uleb()))
            case cfa.AARCH64_NEGATE_RA_STATE | cfa.AARCH64_NEGATE_RA_STATE_WITH_PC:
                row.is_return_address_signed ^= True
            case cfa.AARCH64_SET_RA_STATE:
                row.is_return_address_signed = code.uleb() != 0
                code.sleb()  # where it was signed, which matters only for checking the signature
            case cfa.GNU_ARGS_SIZE:
                code.uleb()
            case _:
                raise code.error(f"call frame instruction {op:#x} is unknown or out of place")

    def _save(self, register: int, factored: int) -> None:
        row, offset = self.row, factored * self._cie.data_alignment
        was_pushed = row.cfa_register != self._stack_register or row.cfa_offset + offset >= 0
        row.rules[register] = _saved_at(offset, was_pushed)

    def _restore(self, register: int) -> None:
        if register in self.initial:
            self.row.rules[register] = self.initial[register]
        else:
            self.row.rules.pop(register, None)
