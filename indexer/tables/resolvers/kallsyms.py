"""A kernel's function names from a copy of `/proc/kallsyms`."""

from indexer.elf.identity import FileFormat
from indexer.elf.kallsyms import Kallsyms, read_kallsyms
from indexer.elf.layout import Area, CodeLayout
from indexer.tables.resolvers.protocol import Resolver
from indexer.tables.symbol_builder import GLOBAL_FUNCTION, GLOBAL_LABEL, SymbolList


class KallsymsResolver(Resolver):
    format = FileFormat.KALLSYMS

    def symbols(self, found: SymbolList) -> None:
        add_kernel_symbols(found, read_kallsyms(self.reader.content(self.reader.manifest.primary)))


def add_kernel_symbols(found: SymbolList, kallsyms: Kallsyms) -> None:
    """Leaves out modules, because each boot loads them at a new distance from the kernel."""
    own = [symbol for symbol in kallsyms.symbols if not symbol.module]
    code: list[Area] = []
    for symbol in own:
        if symbol.size and code and symbol.address <= code[-1].address + code[-1].size:
            start = code[-1].address
            code[-1] = Area("", start, symbol.address + symbol.size - start)
        elif symbol.size:
            code.append(Area("", symbol.address, symbol.size))
    image_base = kallsyms.address_of("_text") or 0
    found.layout = CodeLayout(False, code, image_base, None, is_run_time=True)
    found.symbols += [
        (name.encode(), address, size, GLOBAL_FUNCTION if size else GLOBAL_LABEL, address + size)
        for name, address, size, _ in own
    ]
