"""Finds the functions at a few addresses, without reading what is inlined into all the others."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Column, Vector
from indexer.base.cursor import Cursor
from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Abbreviations, Entry
from indexer.dwarf.forms import FormValue
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.unit import Unit

_TAG_SUBPROGRAM = cython.declare(uint64_t, dw.TAG_SUBPROGRAM)


def find_functions(
    unit: Unit, ranges: Ranges, addresses: Column, is_quick: cython.bint
) -> list[tuple[int, int]]:
    """Returns the `parts` that `Scopes` must walk to know these sorted addresses.

    A quick search jumps over the children of an entry wherever the compiler says how far that is,
    and so misses the few functions among them, such as gcc's lambdas. It also stops as soon as
    every address has a function.
    """
    table: Abbreviations = unit.abbreviations
    has_code: Vector = table.having((dw.AT_LOW_PC, dw.AT_RANGES))
    can_jump: Vector = table.having((dw.AT_SIBLING,) if is_quick else ())
    entry: Entry = Entry()
    low_pc: FormValue = entry.want((dw.AT_LOW_PC,))
    high_pc: FormValue = entry.want((dw.AT_HIGH_PC,))
    range_list: FormValue = entry.want((dw.AT_RANGES,))
    sibling: FormValue = entry.want((dw.AT_SIBLING,))
    language: FormValue = entry.want((dw.AT_LANGUAGE,))
    unit.read(unit.root_offset, entry)
    # An assembler writes an entry for each alias of a function, and the last of them counts.
    may_stop: cython.bint = is_quick and language.number != dw.LANG_MIPS_ASSEMBLER
    cursor: Cursor = unit.cursor.fork(unit.root_offset)
    parts: list[tuple[int, int]] = []
    is_covered: Vector = Vector()
    is_covered.resize(addresses.size)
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
        jumps: cython.bint = can_jump.data[abbreviation] != 0
        if is_function or jumps:
            table.read(cursor, abbreviation, entry)
        else:
            table.skip(cursor, abbreviation)
        if is_function and _cover(ranges.of(low_pc, high_pc, range_list), addresses, is_covered):
            parts.append((offset, cursor.end if has_children else cursor.pos))
            if may_stop and all(is_covered.freeze(8).buffer.cast("Q")):
                break
        following: uint64_t = sibling.reference(unit.offset) >> 1 if jumps and depth else 0
        if cursor.pos < following < cursor.end:
            cursor.seek(following)
        else:
            depth += has_children
    return parts


def _cover(ranges: Vector, addresses: Column, is_covered: Vector) -> cython.bint:
    """Marks the addresses that lie in these ranges, and returns whether there are any."""
    has_any: cython.bint = False
    at: uint64_t = 0
    while at < ranges.size:
        position: uint64_t = addresses.rank(ranges.data[at + 1] - 1, 0, addresses.size)
        while position and addresses.at(position - 1) >= ranges.data[at]:
            position -= 1
            is_covered.put(position, 1)
            has_any = True
        at += 2
    return has_any


def is_in_several(starts: Vector, ends: Vector, address: uint64_t) -> bool:
    """Whether more than one of these ranges has the address."""
    count: uint64_t = 0
    at: uint64_t
    for at in range(starts.size):
        count += starts.data[at] <= address < ends.at(at)
    return count > 1
