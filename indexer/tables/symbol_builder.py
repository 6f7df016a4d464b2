"""Builds the table that `symbols.py` reads."""

from bisect import bisect_right
from collections.abc import Sequence

from indexer.base.arrays import Column, Vector
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.text import to_text
from indexer.elf.layout import CodeLayout
from indexer.elf.symbols import Symbol
from indexer.tables.demangle import Namer, find_dialect
from indexer.tables.demangle.ocaml import is_code_marker
from indexer.tables.pack import pack
from indexer.tables.strings import StringPool
from indexer.tables.symbol_sources import SymbolList, precedence
from indexer.tables.symbols import code_map, name_hash

_LAST_ADDRESS = (1 << 64) - 1


def build_symbol_table(layout: CodeLayout, found: SymbolList) -> bytes:
    symbols = sorted(found.symbols, key=precedence)
    dialect = find_dialect([symbol[0] for symbol in symbols], bool(found.go_code), found.has_clang)
    spans = _cover(symbols, code_map(layout), found.is_complete)
    columns = {
        "span_starts": spans.starts,
        "span_symbols": spans.owners,
        "addresses": Vector([0, *(symbol[1] for symbol in symbols)]).freeze(8),
        "sizes": Vector([0, *(symbol[2] for symbol in symbols)]).freeze(8),
    }
    columns |= _names(symbols, spans, Namer(dialect), found.go_code) | _name_index(symbols)
    return pack((layout, found.error, dialect), columns)


def _cover(symbols: Sequence[Symbol], code: SpanMap, is_complete: bool) -> SpanMap:
    sized = SpanBuilder()
    for _, address, size, _, _ in symbols:
        sized.add(address, min(address + size, _LAST_ADDRESS), 1)
    inside_sized = sized.build()
    starts = sorted({symbol[1] for symbol in symbols})
    spans = SpanBuilder()
    for number, (name, address, size, _, section_end) in enumerate(symbols, 1):
        if not code.find(address) or (not size and is_code_marker(name)):
            continue
        end = address + size
        if not size and not inside_sized.find(address):
            # Assembly often states no size, and runs up to the next symbol. In a table of only
            # the exported ones, any number of other functions may lie before that.
            following = bisect_right(starts, address)
            end = starts[following] if following < len(starts) else section_end
            end = min(end if is_complete else address + 1, section_end)
        spans.add(address, min(end, _LAST_ADDRESS), number)
    return spans.build()


def _names(
    symbols: Sequence[Symbol], spans: SpanMap, namer: Namer, go_code: range
) -> dict[str, Column]:
    strings = StringPool()
    names, functions, linkage_names = Vector([0]), Vector([0]), Vector([0])
    visible = set(spans.owners.buffer.cast("I"))  # the others need no demangling
    for number, symbol in enumerate(symbols, 1):
        name = to_text(symbol[0])
        names.push(strings.add(name))
        read = namer.from_go if symbol[1] in go_code else namer.from_symbol
        function, linkage_name = read(name) if number in visible else ("", "")
        functions.push(strings.add(function))
        linkage_names.push(strings.add(linkage_name))
    return strings.columns() | {
        "names": names.freeze(4),
        "functions": functions.freeze(4),
        "linkage_names": linkage_names.freeze(4),
    }


def _name_index(symbols: Sequence[Symbol]) -> dict[str, Column]:
    hashes = Vector(name_hash(symbol[0]) for symbol in symbols)
    order = hashes.order().freeze(8).buffer.cast("Q")
    return {
        "name_hashes": Vector(map(hashes.at, order)).freeze(8),
        "by_name": Vector(position + 1 for position in order).freeze(4),
    }
