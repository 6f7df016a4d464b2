"""A symbol table from a copy of `/proc/kallsyms`."""

from indexer.elf.kallsyms import Kallsyms
from indexer.elf.layout import Area, CodeLayout
from indexer.tables.symbol_builder import build_symbol_table
from indexer.tables.symbol_sources import SymbolList

_GLOBAL_FUNCTION, _GLOBAL_LABEL = 0x12, 0x10  # as st_info


def build_kallsyms_table(kallsyms: Kallsyms) -> bytes:
    """Modules are left out: each boot loads them elsewhere, whatever the kernel's own offset."""
    own = [symbol for symbol in kallsyms.symbols if not symbol.module]
    code: list[Area] = []
    for symbol in own:
        if symbol.size and code and symbol.address <= code[-1].address + code[-1].size:
            start = code[-1].address
            code[-1] = Area("", start, symbol.address + symbol.size - start)
        elif symbol.size:
            code.append(Area("", symbol.address, symbol.size))
    layout = CodeLayout(False, code, kallsyms.address_of("_text") or 0, None, is_run_time=True)
    symbols = [
        (name.encode(), address, size, _GLOBAL_FUNCTION if size else _GLOBAL_LABEL, address + size)
        for name, address, size, _ in own
    ]
    return build_symbol_table(layout, SymbolList(symbols))
