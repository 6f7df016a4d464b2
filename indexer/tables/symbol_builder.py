"""Builds the table that `symbols.py` reads."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from indexer.base.arrays import Column, Vector
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.text import to_text
from indexer.elf.file import STT_GNU_IFUNC
from indexer.elf.layout import CodeLayout
from indexer.elf.symbols import Symbol
from indexer.tables.demangle import Namer, find_dialect
from indexer.tables.demangle.ocaml import is_code_marker
from indexer.tables.pack import pack
from indexer.tables.strings import StringPool
from indexer.tables.symbols import code_map, name_hash

# Symbols from any source state their binding and type as ELF's st_info does.
GLOBAL_FUNCTION, GLOBAL_LABEL = 0x12, 0x10
_BINDING_RANK = {0: 0, 1: 2, 2: 1}  # local, global, weak
_TYPE_RANK = {0: 0, 1: 1, 2: 2, STT_GNU_IFUNC: 2}  # label, variable, function, indirect function
_LAST_ADDRESS = (1 << 64) - 1
_NO_CODE = CodeLayout(relocatable=False, code=[], image_base=0, loads=None)


@dataclass
class SymbolList:
    """What the resolvers of a build have found."""

    symbols: list[Symbol] = field(default_factory=list)
    layout: CodeLayout = _NO_CODE
    # If every function is listed, then one without a size must run up to the next.
    is_complete: bool = False
    go_code: range = range(0)  # the addresses of the functions that have Go's names
    has_clang: bool = False
    error: str = ""  # the first damage because of which some symbols are missing


def precedence(symbol: Symbol) -> tuple[int, ...]:
    """Of the symbols that cover an address, the greatest by this key names it."""
    name, address, size, info, _ = symbol
    underscores = len(name) - len(name.lstrip(b"_"))
    kind, binding = _TYPE_RANK[info & 15], _BINDING_RANK.get(info >> 4, 2)
    # Prefer a symbol with a size, then the innermost, then the alias that a programmer would write.
    return size > 0, address, -size, kind, binding > 0, -underscores, binding, -len(name)


def build_symbol_table(found: SymbolList) -> bytes:
    symbols = sorted(found.symbols, key=precedence)
    dialect = find_dialect([symbol[0] for symbol in symbols], bool(found.go_code), found.has_clang)
    spans = _cover(symbols, code_map(found.layout), found.is_complete)
    columns = {
        "span_starts": spans.starts,
        "span_symbols": spans.owners,
        "addresses": Vector([0, *(symbol[1] for symbol in symbols)]).freeze(8),
        "sizes": Vector([0, *(symbol[2] for symbol in symbols)]).freeze(8),
    }
    columns |= _names(symbols, spans, Namer(dialect), found.go_code) | _name_index(symbols)
    return pack((found.layout, found.error, dialect), columns)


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
            # A function in assembly often states no size, and runs up to the next symbol. That
            # cannot be assumed if only exported symbols are listed, since others may lie between.
            following = bisect_right(starts, address)
            end = starts[following] if following < len(starts) else section_end
            end = min(end if is_complete else address + 1, section_end)
        spans.add(address, min(end, _LAST_ADDRESS), number)
    return spans.build()


def _names(
    symbols: Sequence[Symbol], spans: SpanMap, namer: Namer, go_code: range
) -> dict[str, Column]:
    strings = StringPool()
    names, functions, linkage_names = Vector([0]), Vector(), Vector()
    functions.resize(1 + len(symbols))
    linkage_names.resize(1 + len(symbols))
    visible = set(spans.owners.buffer.cast("I"))  # only these can name an address
    for number, symbol in enumerate(symbols, 1):
        name = to_text(symbol[0])
        names.push(strings.add(name))
        if number in visible:
            read = namer.from_go if symbol[1] in go_code else namer.from_symbol
            function, linkage_name = read(name)
            functions.put(number, strings.add(function))
            linkage_names.put(number, strings.add(linkage_name))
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
