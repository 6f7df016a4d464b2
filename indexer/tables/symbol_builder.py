"""Builds the table that `symbols.py` reads."""

from bisect import bisect_right
from collections.abc import Sequence

from indexer.base.arrays import Column, Vector
from indexer.base.errors import MalformedError
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.text import to_text
from indexer.elf.file import SHT_DYNSYM, SHT_SYMTAB, ElfFile
from indexer.elf.layout import Layout
from indexer.elf.symbols import Symbol, read_symbols
from indexer.tables.demangle import Namer
from indexer.tables.pack import pack
from indexer.tables.strings import StringPool
from indexer.tables.symbols import code_map, name_hash

_LAST_ADDRESS = (1 << 64) - 1
# By st_info's halves. Local, global, weak; and label, variable, function, indirect function.
_BINDING_RANK = {0: 0, 1: 2, 2: 1}
_TYPE_RANK = {0: 0, 1: 1, 2: 2, 10: 2}


def build_symbol_table(layout: Layout, elf: ElfFile | None, namer: Namer) -> bytes:
    symbols: list[Symbol] = []
    problem = ""
    is_complete = False
    try:
        if elf and (table := elf.section_of_type(SHT_SYMTAB) or elf.section_of_type(SHT_DYNSYM)):
            symbols = read_symbols(elf, table)
            is_complete = table.type == SHT_SYMTAB
    except MalformedError as error:  # the DWARF may still be good
        problem = str(error)
    symbols.sort(key=_precedence)
    code = code_map(layout)
    spans = _cover(symbols, code, is_complete)
    columns = {
        "span_starts": spans.starts,
        "span_symbols": spans.owners,
        "addresses": Vector([0, *(symbol[1] for symbol in symbols)]).freeze(8),
        "sizes": Vector([0, *(symbol[2] for symbol in symbols)]).freeze(8),
    }
    return pack((layout, problem), columns | _names(symbols, spans, namer) | _name_index(symbols))


def _precedence(symbol: Symbol) -> tuple[int, ...]:
    """Of the symbols that cover an address, the greatest by this key names it."""
    name, address, size, info, _ = symbol
    underscores = len(name) - len(name.lstrip(b"_"))
    kind, binding = _TYPE_RANK[info & 15], _BINDING_RANK.get(info >> 4, 2)
    # Sized before unsized, the innermost, then the alias that a programmer would write.
    return size > 0, address, -size, kind, binding > 0, -underscores, binding, -len(name)


def _cover(symbols: Sequence[Symbol], code: SpanMap, is_complete: bool) -> SpanMap:
    sized = SpanBuilder()
    for _, address, size, _, _ in symbols:
        sized.add(address, min(address + size, _LAST_ADDRESS), 1)
    inside_sized = sized.build()
    starts = sorted({symbol[1] for symbol in symbols})
    spans = SpanBuilder()
    for number, (_, address, size, _, section_end) in enumerate(symbols, 1):
        if not code.find(address):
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


def _names(symbols: Sequence[Symbol], spans: SpanMap, namer: Namer) -> dict[str, Column]:
    strings = StringPool()
    names, functions, linkage_names = Vector([0]), Vector([0]), Vector([0])
    visible = set(spans.owners.buffer.cast("I"))  # the others need no demangling
    for number, symbol in enumerate(symbols, 1):
        name = to_text(symbol[0])
        names.push(strings.add(name))
        function, linkage_name = namer.from_symbol(name) if number in visible else ("", "")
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
