"""Translates each kind of address in a request to the addresses that symbols and DWARF use."""

from typing import NamedTuple

from indexer.base.symbol_names import ANY_LTO_SUFFIX, ANY_VERSION
from indexer.elf.layout import CodeLayout, origin_of, virtual_address
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.symbols import SymbolTable
from symserver.symbolize.query import parse_number
from symserver.wire.request import Module

SPACE = 1 << 64
_MOST_LISTED = 8  # addresses in the hint for an ambiguous symbol


class Window(NamedTuple):
    """The `size` addresses from `start` in the request are those from `target` in the file."""

    start: int
    size: int
    target: int


def windows_for(module: Module, symbols: SymbolTable) -> list[Window] | Explanation:
    layout: CodeLayout = symbols.layout
    if layout.is_run_time and module.anchor is None and module.kind != "image_offset":
        return Explanation(Reason.NEEDS_ANCHOR, "")
    if module.sections is not None:
        placed = {name: parse_number(address, "") for name, address in module.sections.items()}
        return [Window(placed[a.name], a.size, a.address) for a in layout.code if a.name in placed]
    if module.kind == "file_offset" or module.mapping is not None:
        return _by_file_offset(module, layout)
    known = origin_of(layout)  # an address in the file whose place the request states
    if module.anchor is not None:
        anchor = find_symbol(symbols, module.anchor.symbol)
        if isinstance(anchor, Explanation):
            return anchor
        known = anchor
        bias = parse_number(module.anchor.address, "") - known
    elif module.load_bias is not None:
        bias = parse_number(module.load_bias, "") - known
    else:
        bias = -known - (layout.image_base if module.kind == "image_offset" else 0)
    areas = layout.code
    if layout.relocatable:
        # Each section is loaded apart from the others, so one bias places only one of them.
        areas = [area for area in areas if area.address <= known < area.address + area.size]
    return [Window((area.address + bias) % SPACE, area.size, area.address) for area in areas]


def find_symbol(symbols: SymbolTable, name: str) -> int | Explanation:
    """Returns the address of the one symbol with this name, or why there is none."""
    named = symbols.named(name)
    name = name.removesuffix(ANY_VERSION).removesuffix(ANY_LTO_SUFFIX)
    if not named:
        return Explanation(Reason.NO_SYMBOL, f"this build has no symbol named {name}")
    if len(named) > 1:
        listed = ", ".join(shown_addresses(symbols, named)[:_MOST_LISTED])
        detail = f"{len(named)} symbols are named {name}: {listed}"
        return Explanation(Reason.AMBIGUOUS_SYMBOL, detail)
    return symbols.addresses.at(named[0])


def shown_addresses(symbols: SymbolTable, numbers: list[int]) -> tuple[str, ...]:
    """Returns the virtual addresses of these symbols, in the order in which the file has them."""
    addresses = sorted(map(symbols.addresses.at, numbers))
    return tuple(hex(virtual_address(symbols.layout, address)) for address in addresses)


def _by_file_offset(module: Module, layout: CodeLayout) -> list[Window] | Explanation:
    if layout.loads is None:
        return Explanation(Reason.NEEDS_EXECUTABLE, "")
    start = first = 0
    if module.mapping is not None:
        start = parse_number(module.mapping.start, "")
        first = parse_number(module.mapping.offset, "")
    windows = []
    for load in layout.loads:
        skipped = max(first - load.offset, 0)  # what lies before the mapping is not in it
        begin = start + load.offset + skipped - first
        if skipped < load.size and begin < SPACE:
            windows.append(Window(begin, load.size - skipped, load.address + skipped))
    return windows
