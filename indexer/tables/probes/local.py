"""Tests an ELF file on this machine, with no store. A file that cannot be read is not checked."""

from collections.abc import Sequence

from indexer.base.errors import LimitError, MalformedError, os_cause
from indexer.elf.file import ElfFile
from indexer.elf.identity import has_code
from indexer.elf.local import open_elf
from indexer.tables.probes.biases import search_biases
from indexer.tables.probes.checks import Checker
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from indexer.tables.probes.symbols import SymbolSearch
from indexer.tables.resolvers.elf_symbols import add_elf_symbols
from indexer.tables.symbol_builder import SymbolList, build_symbol_table
from indexer.tables.symbols import SymbolTable


def check_file(path: str, probes: Sequence[Probe]) -> BuildFindings:
    """Answers as `SymbolProvider.check_builds` does for one build."""
    try:
        with open_elf(path) as elf:
            code = _code_of(elf)

            def whole_table() -> SymbolTable:
                found = SymbolList(layout=code.layout)
                add_elf_symbols(found, elf, elf if has_code(elf) else None)
                return SymbolTable(build_symbol_table(found))

            return Checker(code, SymbolSearch(elf, whole_table)).check(probes)
    except (OSError, MalformedError, LimitError) as error:
        return BuildFindings.unchecked(len(probes), _cause(error))


def find_biases_in_file(
    path: str, addresses: Sequence[int], is_stepped_back: bool = False
) -> BiasSearch:
    """Answers as `SymbolProvider.find_biases` does."""
    try:
        with open_elf(path) as elf:
            return search_biases(_code_of(elf), addresses, is_stepped_back)
    except (OSError, MalformedError, LimitError) as error:
        return BiasSearch(hint=_cause(error))


def _code_of(elf: ElfFile) -> Code:
    return Code(elf, elf if has_code(elf) else None)


def _cause(error: Exception) -> str:
    return os_cause(error) if isinstance(error, OSError) else str(error)
