"""Tests an ELF file on this machine, with no store. A file that cannot be read is not checked."""

from collections.abc import Sequence

from indexer.base.errors import LimitError, MalformedError, os_cause
from indexer.elf.file import SHT_SYMTAB
from indexer.elf.local import open_elf
from indexer.tables.names import build_name_index
from indexer.tables.probes.biases import search_biases
from indexer.tables.probes.code import code_of
from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from indexer.tables.probes.stages import Examination
from indexer.tables.probes.symbols import IndexedSymbols
from indexer.tables.resolvers.elf_symbols import add_elf_symbols
from indexer.tables.symbol_builder import SymbolList, build_symbol_table
from indexer.tables.symbols import SymbolTable


def check_file(path: str, probes: Sequence[Probe]) -> BuildFindings:
    """Answers as `SymbolProvider.check_builds` does for one build, but reads no DWARF."""
    try:
        with open_elf(path) as elf:
            code = code_of(elf)

            def index_symbols() -> IndexedSymbols:
                found = SymbolList(layout=code.layout)
                add_elf_symbols(found, elf, code.executable)
                is_complete = elf.section_of_type(SHT_SYMTAB) is not None
                table = SymbolTable(build_symbol_table(found))
                return IndexedSymbols(table, lambda: build_name_index(table), is_complete)

            # With each probe as a report of its own, no check is spared.
            examination = Examination(code, probes, [[n] for n in range(len(probes))])
            examination.use_raw_symbols(lambda: elf)
            examination.use_indexed_symbols(index_symbols)
            return examination.result()
    except (OSError, MalformedError, LimitError) as error:
        return BuildFindings.unchecked(len(probes), _cause(error))


def find_biases_in_file(
    path: str, addresses: Sequence[int], is_stepped_back: bool = False
) -> BiasSearch:
    """Answers as `SymbolProvider.find_biases` does."""
    try:
        with open_elf(path) as elf:
            return search_biases(code_of(elf), addresses, is_stepped_back)
    except (OSError, MalformedError, LimitError) as error:
        return BiasSearch(hint=_cause(error))


def _cause(error: Exception) -> str:
    return os_cause(error) if isinstance(error, OSError) else str(error)
