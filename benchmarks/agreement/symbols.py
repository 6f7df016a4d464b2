"""A file's symbol table, read by pyelftools, as evidence about names."""

import bisect
import re
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

_CLONE_SUFFIXES = re.compile(r"(\.(cold|isra|part|constprop|lto_priv|localalias)(\.\d+)?)+$")
_VERSION = re.compile(r"(?<=\w)@@?[A-Z][\w.]*$")


class Symbol(NamedTuple):
    name: str
    start: int
    size: int
    section: range


def stem(name: str) -> str:
    """Without the symbol version, and what the compiler appends to a function's copies."""
    return _CLONE_SUFFIXES.sub("", _VERSION.sub("", name))


class SymbolTable:
    def __init__(self, path: Path) -> None:
        self.file_names: set[str] = set()
        self._by_stem: dict[str, list[Symbol]] = defaultdict(list)
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            sections = {
                number: range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
                for number, section in enumerate(elf.iter_sections())
            }
            for entry in elf.get_section_by_name(".symtab").iter_symbols():
                if entry["st_info"]["type"] == "STT_FILE":
                    self.file_names.add(entry.name)
                elif entry.name and (section := sections.get(entry["st_shndx"])):
                    symbol = Symbol(entry.name, entry["st_value"], entry["st_size"], section)
                    self._by_stem[stem(entry.name)].append(symbol)
        self._starts = sorted({each.start for group in self._by_stem.values() for each in group})
        sized = sorted(
            (s.start, s.start + s.size) for group in self._by_stem.values() for s in group
        )
        self._sized_starts = [start for start, _ in sized]
        self._reaches = list(accumulate((end for _, end in sized), max))

    def named(self, name: str) -> list[Symbol]:
        return [symbol for symbol in self._by_stem.get(stem(name), ()) if symbol.name == name]

    def covering(self, name: str, address: int) -> Symbol | None:
        return next((each for each in self.named(name) if self._covers(each, address)), None)

    def is_in_a_symbol(self, address: int) -> bool:
        position = bisect.bisect_right(self._sized_starts, address)
        return position > 0 and address < self._reaches[position - 1]

    def _covers(self, symbol: Symbol, address: int) -> bool:
        if symbol.size:
            return symbol.start <= address < symbol.start + symbol.size
        # A label without a size reaches to the next symbol, within its section.
        nearest = self._starts[bisect.bisect_right(self._starts, address) - 1]
        return address in symbol.section and symbol.start == nearest

    def are_one_function(self, name: str, symbol_name: str, address: int) -> bool:
        """Whether the symbol covers the address and is `name`, an alias, or a copy of either."""
        symbol = self.covering(symbol_name, address)
        if symbol is None or not name:
            return False
        if stem(name) == stem(symbol_name):
            return True
        starts = {symbol.start}
        if _CLONE_SUFFIXES.search(symbol_name):
            starts |= {each.start for each in self._by_stem[stem(symbol_name)]}
        return any(each.start in starts for each in self._by_stem.get(stem(name), ()))
