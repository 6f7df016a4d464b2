"""Function names from ELF's symbol tables, MiniDebugInfo and PLT stubs."""

from collections.abc import Iterator
from contextlib import contextmanager

from indexer.base.errors import MalformedError
from indexer.elf.descriptors import follow_descriptors
from indexer.elf.dynamic import read_dynamic_symbols
from indexer.elf.file import SHT_DYNSYM, SHT_SYMTAB, STT_GNU_IFUNC, ElfFile
from indexer.elf.layout import read_layout
from indexer.elf.mini_debug_info import read_mini_symbols
from indexer.elf.plt import read_plt_symbols
from indexer.elf.symbols import Symbol, read_symbols
from indexer.tables.resolvers.disputes import disputed, extent_of, overrule
from indexer.tables.resolvers.protocol import Resolver
from indexer.tables.symbol_builder import SymbolList, precedence
from indexer.tables.unit_map import UnitClaims


class ElfSymbolResolver(Resolver):
    def symbols(self, found: SymbolList) -> None:
        manifest = self.reader.manifest
        best, executable = (
            self.reader.file(digest).elf if digest else None
            for digest in (manifest.symbols, manifest.executable)
        )
        found.layout = read_layout(self.reader.primary.elf, executable)
        trusted = []
        if manifest.witness and manifest.witness != manifest.symbols:
            trusted = self._symbols_in(manifest.witness)
        add_elf_symbols(found, best, executable, trusted)

    def units(self, claims: UnitClaims) -> None:
        """Keeps less trusted DWARF from answering for the functions that its file disputes."""
        manifest = self.reader.manifest
        if manifest.witness and manifest.dwarf:
            trusted, other = self._symbols_in(manifest.witness), self._symbols_in(manifest.dwarf)
            claims.withhold(map(extent_of, disputed(trusted, other, if_absent=False)))

    def _symbols_in(self, digest: str) -> list[Symbol]:
        found = SymbolList()
        _add_tables(found, self.reader.file(digest).elf)
        return found.symbols


def add_elf_symbols(
    found: SymbolList,
    elf: ElfFile | None,
    executable: ElfFile | None,
    trusted: list[Symbol] | None = None,
) -> None:
    """`elf` is the file with the best symbols, and `trusted` overrule those that they contradict.
    Damage to one table leaves the others usable."""
    if elf is not None:
        _add_tables(found, elf)
        if trusted and (functions := disputed(trusted, found.symbols, if_absent=True)):
            found.symbols = overrule(found.symbols, functions)
        with _noting_damage(found):
            found.has_clang = _names_clang(elf)
    if executable is not None:
        with _noting_damage(found):
            found.symbols = follow_descriptors(found.symbols, executable)
        with _noting_damage(found):
            found.symbols += read_plt_symbols(executable, _indirect_functions(found.symbols))
    found.go_code = _go_code(found.symbols)


@contextmanager
def _noting_damage(found: SymbolList) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        found.error = found.error or str(error)


def _add_tables(found: SymbolList, elf: ElfFile) -> None:
    if table := elf.section_of_type(SHT_SYMTAB):
        with _noting_damage(found):
            found.symbols = read_symbols(elf, table)
            found.is_complete = True
            return
    with _noting_damage(found):
        if table := elf.section_of_type(SHT_DYNSYM):
            found.symbols = read_symbols(elf, table)
        elif not elf.sections:
            found.symbols = read_dynamic_symbols(elf)
    with _noting_damage(found):
        unexported = read_mini_symbols(elf)
        found.symbols += unexported
        found.is_complete = bool(unexported) and not found.error


def _names_clang(elf: ElfFile) -> bool:
    comment = elf.section(".comment")
    return comment is not None and b"clang version" in elf.stored(comment).read(0, comment.size)


def _indirect_functions(symbols: list[Symbol]) -> dict[int, bytes]:
    indirect = sorted((s for s in symbols if s[3] & 15 == STT_GNU_IFUNC), key=precedence)
    return {symbol[1]: symbol[0].partition(b"@")[0] for symbol in indirect}


def _go_code(symbols: list[Symbol]) -> range:
    """Go's linker puts two labels around Go's code. The C code of a cgo program lies outside."""
    ends = {s[0]: s[1] for s in symbols if s[0] in (b"runtime.text", b"runtime.etext")}
    return range(ends[b"runtime.text"], ends[b"runtime.etext"]) if len(ends) == 2 else range(0)
