"""Gathers a build's functions, and lays out the file. It is little-endian for every target.

Its parts are the header, sorted addresses, their functions' offsets, files, strings and functions.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from indexer.base.errors import LimitError
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.export import Export, Reasons
from indexer.tables.exports.gsym.functions import FunctionEncoder
from indexer.tables.exports.gsym.names import GsymNames
from indexer.tables.exports.ranges import merge_ranges
from indexer.tables.frames import FrameTable
from indexer.tables.reasons import Reason
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import Range, UnitMap

_HEADER = struct.Struct("<IHBBQIII20s")
_MAGIC = 0x4753594D
_LONGEST_UUID = 20
# Every build has some code without lines, so report only what more or better files would mend.
_REPORTED = Reason.MALFORMED | Reason.MISSING_DWZ | Reason.MISSING_SPLIT_DWARF


class GsymOptions(NamedTuple):
    uuid: bytes
    demangle: bool
    code: Sequence[Range]  # the addresses to include
    origin: int  # the address in the tables that becomes 0


def write_gsym(
    symbols: SymbolTable, unit_map: UnitMap, tables: Iterable[FrameTable], options: GsymOptions
) -> Export:
    reasons = Reasons()
    for error in filter(None, (unit_map.error, symbols.error)):
        reasons.add(Reason.MALFORMED, error)
    code = merge_ranges(options.code)
    names = GsymNames()
    functions = FunctionEncoder(names, options.demangle)
    covered: list[Range] = []
    for table in tables:
        functions.use_table(table)
        for unit, rows in table.units.items():
            if rows.explanation is not None:
                reasons.add(rows.explanation.reason, rows.explanation.detail)
            if rows.first < rows.end:
                for low, high in _clip(unit_map.ranges[unit], code):
                    functions.add_rows(rows.first, rows.end, low, high)
                    covered.append((low, high))
    reasons.add(functions.reasons & _REPORTED)
    reasons.add(functions.reasons & Reason.TOO_LARGE, functions.limit_detail)
    for low, high, symbol in _symbols_in(symbols, _clip(_between(covered), code)):
        name, linkage_name = symbols.function_name(symbol)
        chosen = name if options.demangle else linkage_name or name
        functions.add_symbol(low, high, names.string(chosen))
    return Export(_lay_out(functions, names, options), reasons.details)


def _clip(ranges: Iterable[Range], code: Sequence[Range]) -> Iterator[Range]:
    for low, high in ranges:
        at = bisect_right(code, low, key=lambda area: area[1])
        while at < len(code) and code[at][0] < high:
            yield max(low, code[at][0]), min(high, code[at][1])
            at += 1


def _between(ranges: Iterable[Range]) -> Iterator[Range]:
    free = 0
    for low, high in sorted(ranges):
        if free < low:
            yield free, low
        free = high
    yield free, 1 << 64


def _symbols_in(symbols: SymbolTable, ranges: Iterable[Range]) -> Iterator[tuple[int, int, int]]:
    for low, high in ranges:
        position = symbols.spans.position(low)
        while low < high:
            end = min(high, symbols.spans.end(position))
            if symbol := symbols.spans.owner(position):
                yield low, end, symbol
            low = end
            position += 1


def _lay_out(functions: FunctionEncoder, names: GsymNames, options: GsymOptions) -> bytes:
    order = functions.addresses.order().freeze(8).buffer.cast("Q")
    addresses = [functions.addresses[index] - options.origin for index in order]
    base, last = (addresses[0], addresses[-1]) if addresses else (0, 0)
    width = next(width for width in (2, 4, 8) if last - base < 1 << 8 * width)
    files_at = _HEADER.size + _padded(width * len(order)) + 4 * len(order)
    strings_at = files_at + 4 + 8 * len(names.files)
    functions_at = strings_at + _padded(len(names.strings))
    if functions_at + functions.output.size() >= 1 << 32:
        raise LimitError("the build is larger than GSYM allows, 4 GiB")
    uuid = options.uuid[:_LONGEST_UUID]
    counts = (len(order), strings_at, len(names.strings))
    file = Encoder()
    file.write(_HEADER.pack(_MAGIC, 1, width, len(uuid), base, *counts, uuid))
    for address in addresses:
        file.uint(address - base, width)
    file.write(bytes(-file.size() % 4))
    for index in order:
        file.uint(functions_at + functions.offsets[index], 4)
    file.uint(len(names.files), 4)
    for directory, name in names.files:
        file.uint(directory, 4)
        file.uint(name, 4)
    file.write(names.strings)
    file.write(bytes(functions_at - file.size()))
    return b"".join((file.data, functions.output.data))


def _padded(size: int) -> int:
    return size + -size % 4
