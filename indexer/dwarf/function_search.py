"""Finds the functions at a few addresses, without reading what is inlined into all the others."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Column, Vector
from indexer.base.cursor import Cursor
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations, Entry
from indexer.dwarf.forms import Value
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.unit import Unit

_TAG_SUBPROGRAM = cython.declare(uint64_t, dw.TAG_SUBPROGRAM)
_TAG_NAMESPACE = cython.declare(uint64_t, dw.TAG_NAMESPACE)


def find_functions(
    unit: Unit, ranges: Ranges, addresses: Column, only_outermost: cython.bint
) -> list[tuple[int, int]]:
    """Returns the `parts` that `Scopes` must walk to know these sorted addresses.

    With `only_outermost` it jumps over the contents of types and functions wherever the compiler
    says how far that is. That misses the few functions inside them, such as gcc's lambdas.
    """
    table: Abbreviations = unit.abbreviations
    has_code: Vector = table.having((dw.AT_LOW_PC, dw.AT_RANGES))
    can_jump: Vector = table.having((dw.AT_SIBLING,) if only_outermost else ())
    entry: Entry = Entry()
    low_pc: Value = entry.want((dw.AT_LOW_PC,))
    high_pc: Value = entry.want((dw.AT_HIGH_PC,))
    range_list: Value = entry.want((dw.AT_RANGES,))
    sibling: Value = entry.want((dw.AT_SIBLING,))
    cursor: Cursor = unit.cursor.fork(unit.root_offset)
    parts: list[tuple[int, int]] = []
    depth: uint64_t = 0
    while cursor.pos < cursor.end:
        offset: uint64_t = cursor.pos
        code: uint64_t = cursor.uleb()
        if code == 0:
            if depth <= 1:
                break
            depth -= 1
            continue
        abbreviation: uint64_t = table.find(cursor, code)
        tag: uint64_t = table.tags.data[abbreviation]
        has_children: cython.bint = table.children.data[abbreviation] != 0
        is_function: cython.bint = tag == _TAG_SUBPROGRAM and has_code.data[abbreviation] != 0
        jumps: cython.bint = can_jump.data[abbreviation] != 0 and tag != _TAG_NAMESPACE
        if is_function or jumps:
            table.read(cursor, abbreviation, entry)
        else:
            table.skip(cursor, abbreviation)
        if is_function and _covers_any(ranges.of(low_pc, high_pc, range_list), addresses):
            parts.append((offset, cursor.end if has_children else cursor.pos))
        following: uint64_t = sibling.reference(unit.offset) >> 1 if jumps and depth else 0
        if cursor.pos < following < cursor.end:
            cursor.seek(following)
        else:
            depth += has_children
    return parts


def _covers_any(ranges: Vector, addresses: Column) -> cython.bint:
    at: uint64_t = 0
    while at < ranges.size:
        below_end: uint64_t = addresses.rank(ranges.data[at + 1] - 1, 0, addresses.size)
        if below_end and addresses.at(below_end - 1) >= ranges.data[at]:
            return True
        at += 2
    return False


def is_in_several(starts: Vector, ends: Vector, address: uint64_t) -> bool:
    """Whether more than one of these ranges has the address."""
    count: uint64_t = 0
    at: uint64_t
    for at in range(starts.size):
        count += starts.data[at] <= address < ends.at(at)
    return count > 1
