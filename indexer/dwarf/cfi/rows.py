"""Runs call frame instructions up to an address (DWARF 5, section 6.4.2)."""

from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.dwarf.cfi.entries import Fde, FrameSection

_MOST_REMEMBERED = 256
_MOST_RULES = 256


class Kind(Enum):
    UNDEFINED = auto()
    OFFSET = auto()
    VALUE_OFFSET = auto()
    REGISTER = auto()
    EXPRESSION = auto()
    VALUE_EXPRESSION = auto()


class Rule(NamedTuple):
    kind: Kind
    number: int = 0  # an offset from the CFA, or a register
    expression: bytes = b""
    # The slot lay within the stack when it was filled, and not in the red zone below.
    was_pushed: bool = False


@dataclass
class Row:
    """How to find the caller's registers. One without a rule keeps its value."""

    cfa_register: int | None = None
    cfa_offset: int = 0
    cfa_expression: bytes | None = None
    rules: dict[int, Rule] = field(default_factory=dict)
    is_return_address_signed: bool = False


class _Op(IntEnum):
    NOP = 0x00
    SET_LOC = 0x01
    ADVANCE_LOC1 = 0x02
    ADVANCE_LOC2 = 0x03
    ADVANCE_LOC4 = 0x04
    OFFSET_EXTENDED = 0x05
    RESTORE_EXTENDED = 0x06
    UNDEFINED = 0x07
    SAME_VALUE = 0x08
    REGISTER = 0x09
    REMEMBER_STATE = 0x0A
    RESTORE_STATE = 0x0B
    DEF_CFA = 0x0C
    DEF_CFA_REGISTER = 0x0D
    DEF_CFA_OFFSET = 0x0E
    DEF_CFA_EXPRESSION = 0x0F
    EXPRESSION = 0x10
    OFFSET_EXTENDED_SF = 0x11
    DEF_CFA_SF = 0x12
    DEF_CFA_OFFSET_SF = 0x13
    VAL_OFFSET = 0x14
    VAL_OFFSET_SF = 0x15
    VAL_EXPRESSION = 0x16
    AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2C
    AARCH64_NEGATE_RA_STATE = 0x2D
    GNU_ARGS_SIZE = 0x2E
    GNU_NEGATIVE_OFFSET_EXTENDED = 0x2F


# These hold their first operand in their low six bits.
_ADVANCE_LOC, _OFFSET, _RESTORE = 1, 2, 3
_ADVANCE_WIDTHS: dict[int, int] = {_Op.ADVANCE_LOC1: 1, _Op.ADVANCE_LOC2: 2, _Op.ADVANCE_LOC4: 4}


def row_at(section: FrameSection, fde: Fde, address: int, stack_register: int) -> Row:
    machine = _Machine(section, fde, stack_register)
    machine.run(fde.cie.instructions.fork(fde.cie.instructions.pos), address)
    machine.initial = dict(machine.row.rules)
    machine.run(fde.instructions.fork(fde.instructions.pos), address)
    return machine.row


class _Machine:
    def __init__(self, section: FrameSection, fde: Fde, stack_register: int) -> None:
        self.row = Row()
        self.initial: dict[int, Rule] = {}
        self._section = section
        self._cie = fde.cie
        self._location = fde.start
        self._stack_register = stack_register
        self._remembered: list[Row] = []

    def run(self, code: Cursor, address: int) -> None:
        cie = self._cie
        while code.pos < code.end and self._location <= address:
            op = code.u8()
            if op >> 6 == _ADVANCE_LOC:
                self._location += (op & 0x3F) * cie.code_alignment
            elif op == _Op.DEF_CFA_OFFSET:
                self.row.cfa_offset = code.uleb()
            elif op >> 6 == _OFFSET:
                self._save(op & 0x3F, code.uleb())
            elif op >> 6 == _RESTORE:
                self._restore(op & 0x3F)
            elif op in _ADVANCE_WIDTHS:
                self._location += code.uint(_ADVANCE_WIDTHS[op]) * cie.code_alignment
            elif op != _Op.NOP:
                self._run_rarer(op, code)
                if len(self.row.rules) > _MOST_RULES:
                    raise code.error("rules for too many registers")

    def _run_rarer(self, op: int, code: Cursor) -> None:
        row, factor = self.row, self._cie.data_alignment
        match op:
            case _Op.REMEMBER_STATE if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered.append(replace(row, rules=dict(row.rules)))
            case _Op.RESTORE_STATE if self._remembered:
                self.row = self._remembered.pop()
            case _Op.DEF_CFA | _Op.DEF_CFA_SF:
                row.cfa_register, row.cfa_expression = code.uleb(), None
                row.cfa_offset = code.uleb() if op == _Op.DEF_CFA else code.sleb() * factor
            case _Op.DEF_CFA_REGISTER:
                row.cfa_register, row.cfa_expression = code.uleb(), None
            case _Op.DEF_CFA_OFFSET_SF:
                row.cfa_offset = code.sleb() * factor
            case _Op.DEF_CFA_EXPRESSION:
                row.cfa_expression = code.take(code.uleb())
            case _Op.SET_LOC:
                self._location = self._section.pointer(code, self._cie.encoding)
            case _Op.OFFSET_EXTENDED:
                self._save(code.uleb(), code.uleb())
            case _Op.OFFSET_EXTENDED_SF:
                self._save(code.uleb(), code.sleb())
            case _Op.GNU_NEGATIVE_OFFSET_EXTENDED:
                self._save(code.uleb(), -code.uleb())
            case _Op.RESTORE_EXTENDED:
                self._restore(code.uleb())
            case _Op.UNDEFINED:
                row.rules[code.uleb()] = Rule(Kind.UNDEFINED)
            case _Op.SAME_VALUE:
                row.rules.pop(code.uleb(), None)
            case _Op.REGISTER:
                register = code.uleb()
                row.rules[register] = Rule(Kind.REGISTER, code.uleb())
            case _Op.VAL_OFFSET | _Op.VAL_OFFSET_SF:
                register = code.uleb()
                offset = code.uleb() if op == _Op.VAL_OFFSET else code.sleb()
                row.rules[register] = Rule(Kind.VALUE_OFFSET, offset * factor)
            case _Op.EXPRESSION | _Op.VAL_EXPRESSION:
                register = code.uleb()
                kind = Kind.EXPRESSION if op == _Op.EXPRESSION else Kind.VALUE_EXPRESSION
                row.rules[register] = Rule(kind, expression=code.take(code.uleb()))
            case _Op.AARCH64_NEGATE_RA_STATE | _Op.AARCH64_NEGATE_RA_STATE_WITH_PC:
                row.is_return_address_signed ^= True
            case _Op.GNU_ARGS_SIZE:
                code.uleb()
            case _:
                raise code.error(f"call frame instruction {op:#x} is unknown or out of place")

    def _save(self, register: int, factored: int) -> None:
        row, offset = self.row, factored * self._cie.data_alignment
        was_pushed = row.cfa_register != self._stack_register or row.cfa_offset + offset >= 0
        row.rules[register] = Rule(Kind.OFFSET, offset, b"", was_pushed)

    def _restore(self, register: int) -> None:
        if register in self.initial:
            self.row.rules[register] = self.initial[register]
        else:
            self.row.rules.pop(register, None)
