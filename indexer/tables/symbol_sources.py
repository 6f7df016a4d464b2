"""Gathers a build's symbols from every place in its ELF files that has some."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from indexer.base.errors import MalformedError
from indexer.elf.descriptors import follow_descriptors
from indexer.elf.dynamic import read_dynamic_symbols
from indexer.elf.file import SHT_DYNSYM, SHT_SYMTAB, ElfFile
from indexer.elf.mini_debug_info import read_mini_symbols
from indexer.elf.plt import read_plt_symbols
from indexer.elf.symbols import Symbol, read_symbols

_STT_GNU_IFUNC = 10
# By st_info's halves. Local, global, weak; and label, variable, function, indirect function.
_BINDING_RANK = {0: 0, 1: 2, 2: 1}
_TYPE_RANK = {0: 0, 1: 1, 2: 2, _STT_GNU_IFUNC: 2}


@dataclass
class SymbolList:
    symbols: list[Symbol] = field(default_factory=list)
    # Every function is listed, so that one without a size runs up to the next.
    is_complete: bool = False
    go_code: range = range(0)  # the addresses whose names are Go's
    has_clang: bool = False
    error: str = ""  # why some are missing


def precedence(symbol: Symbol) -> tuple[int, ...]:
    """Of the symbols that cover an address, the greatest by this key names it."""
    name, address, size, info, _ = symbol
    underscores = len(name) - len(name.lstrip(b"_"))
    kind, binding = _TYPE_RANK[info & 15], _BINDING_RANK.get(info >> 4, 2)
    # Sized before unsized, the innermost, then the alias that a programmer would write.
    return size > 0, address, -size, kind, binding > 0, -underscores, binding, -len(name)


def gather_symbols(elf: ElfFile | None, executable: ElfFile | None) -> SymbolList:
    """`elf` is the file with the best symbols. A damaged source costs only its own."""
    found = SymbolList()
    if elf is not None:
        _add_tables(found, elf)
        with _noting_damage(found):
            found.has_clang = _names_clang(elf)
    if executable is not None:
        with _noting_damage(found):
            found.symbols = follow_descriptors(found.symbols, executable)
        with _noting_damage(found):
            found.symbols += read_plt_symbols(executable, _indirect_functions(found.symbols))
    found.go_code = _go_code(found.symbols)
    return found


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
    indirect = sorted((s for s in symbols if s[3] & 15 == _STT_GNU_IFUNC), key=precedence)
    return {symbol[1]: symbol[0].partition(b"@")[0] for symbol in indirect}


def _go_code(symbols: list[Symbol]) -> range:
    """The C of a cgo program lies outside these two labels."""
    ends = {s[0]: s[1] for s in symbols if s[0] in (b"runtime.text", b"runtime.etext")}
    return range(ends[b"runtime.text"], ends[b"runtime.etext"]) if len(ends) == 2 else range(0)
