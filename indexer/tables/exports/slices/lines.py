"""Copies a unit's line program (DWARF 5, section 6.2), with its file names written in place."""

from collections.abc import Iterator
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.base.source import MemorySource
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.files import FileTable
from indexer.dwarf.forms import shared_encoding
from indexer.dwarf.unit import Unit
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.slices.codes import FORM_STRING, FORM_UDATA

_EXTENDED, _FIXED_ADVANCE_PC = 0, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class _Sequence(NamedTuple):
    start: int
    end: int
    first_address: int
    address_sites: list[tuple[int, int]]


def copy_lines(unit: Unit, offset: int, code: SpanMap | None, output: Encoder) -> int:
    """Copies the header and the sequences that start in `code`, and returns the copy's offset.

    Sequences of discarded code are left out, since tools would take them for the code near 0.
    """
    cursor = Cursor(unit.sections.line, ".debug_line", output.big_endian)
    cursor.seek(offset)
    offset_size = cursor.enter_unit()
    version = cursor.uint(2)
    if not 2 <= version <= 5:
        raise cursor.error(f"line program version {version} is not supported")
    sizes = cursor.take(2 if version == 5 else 0)
    header_size = cursor.uint(offset_size)
    header = cursor.fork(cursor.pos)
    header.narrow(header_size)
    cursor.skip(header_size)
    fixed = header.take(6 if version >= 4 else 5)  # ends with the first special opcode
    operand_counts = header.take(max(fixed[-1] - 1, 0))
    if version == 5:
        paths = _inline_paths(unit, header, offset_size)
    else:
        paths = header.take(header.end - header.pos)
    program = cursor.take(cursor.end - cursor.pos if code else 0)
    sequences = list(_sequences(program, operand_counts, output.big_endian))

    start = output.open_length()
    output.uint(version, 2)
    output.write(sizes)
    output.uint(len(fixed) + len(operand_counts) + len(paths), 4)
    output.write(fixed + operand_counts + paths)
    for sequence in sequences:
        if code and code.find(sequence.first_address):
            shift = output.size() - sequence.start
            output.address_sites.extend((at + shift, size) for at, size in sequence.address_sites)
            output.write(program[sequence.start : sequence.end])
    output.close_length(start)
    return start


def _inline_paths(unit: Unit, header: Cursor, offset_size: int) -> bytes:
    encoding = shared_encoding(5, unit.encoding.address_size, offset_size)
    directories, files = FileTable(unit, header, encoding).as_listed()
    tables = Encoder()
    tables.write(bytes((1, dw.LNCT_PATH, FORM_STRING)))
    tables.uleb(len(directories))
    for name in directories:
        tables.write(name + b"\0")
    tables.write(bytes((2, dw.LNCT_PATH, FORM_STRING, dw.LNCT_DIRECTORY_INDEX, FORM_UDATA)))
    tables.uleb(len(files))
    for name, directory in files:
        tables.write(name + b"\0")
        tables.uleb(directory)
    return tables.take()


def _sequences(program: bytes, operand_counts: bytes, big_endian: bool) -> Iterator[_Sequence]:
    cursor = Cursor(MemorySource(program), "a program in .debug_line", big_endian)
    last_standard = len(operand_counts)
    start = first_address = 0
    sites: list[tuple[int, int]] = []
    while cursor.pos < cursor.end:
        opcode = cursor.u8()
        if opcode > last_standard:
            continue
        if opcode == _FIXED_ADVANCE_PC:
            cursor.skip(2)
        elif opcode != _EXTENDED:
            for _ in range(operand_counts[opcode - 1]):
                cursor.uleb()
        elif length := cursor.uleb():
            extended = cursor.u8()
            if extended == _SET_ADDRESS:
                address = cursor.fork(cursor.pos).uint(length - 1)
                first_address = first_address if sites else address
                sites.append((cursor.pos, length - 1))
            cursor.skip(length - 1)
            if extended == _END_SEQUENCE:
                yield _Sequence(start, cursor.pos, first_address, sites)
                start, first_address, sites = cursor.pos, 0, []
