"""A build's symbols, by address and by name, and where its code lies."""

from isal.isal_zlib import crc32

from indexer.base.source import Bytes
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.elf.layout import CodeLayout
from indexer.tables.demangle import Dialect, Namer
from indexer.tables.pack import unpack
from indexer.tables.strings import Strings


def name_hash(name: bytes) -> int:
    """Ignores a version suffix, so that `memcpy@@GLIBC_2.14` is found as `memcpy`."""
    return crc32(name.partition(b"@")[0])


def code_map(layout: CodeLayout) -> SpanMap:
    areas: SpanBuilder = SpanBuilder()
    for area in layout.code:
        areas.add(area.address, area.address + area.size, 1)
    return areas.build()


class SymbolTable:
    """Parallel columns, indexed by symbol from 1. `spans` gives the symbol at an address."""

    def __init__(self, data: Bytes) -> None:
        self.size = len(data)
        (self.layout, self.error, dialect), columns = unpack(data, tuple[CodeLayout, str, Dialect])
        self.namer = Namer(dialect)
        self.code = code_map(self.layout)
        self.spans = SpanMap(columns["span_starts"], columns["span_symbols"])
        self.strings = Strings(columns)
        self.addresses = columns["addresses"]
        self.sizes = columns["sizes"]
        self.names = columns["names"]
        self.functions = columns["functions"]
        self.linkage_names = columns["linkage_names"]
        self._name_hashes = columns["name_hashes"]
        self._by_name = columns["by_name"]

    def function_name(self, symbol: int) -> tuple[str, str]:
        """The name and linkage name of the function that a symbol in `spans` belongs to."""
        function = self.strings.text(self.functions.at(symbol))
        return function, self.strings.text(self.linkage_names.at(symbol))

    def named(self, name: str) -> list[int]:
        """Returns one symbol for each address with this name. Static functions may share a name."""
        wanted = name_hash(name.encode("utf-8", "replace"))
        position = self._name_hashes.rank(wanted, 0, self._name_hashes.size)
        exact: dict[int, int] = {}
        versioned: dict[int, int] = {}
        while position and self._name_hashes.at(position - 1) == wanted:
            position -= 1
            symbol = self._by_name.at(position)
            candidate = self.strings.text(self.names.at(symbol))
            if candidate == name or candidate.startswith(name + "@@"):
                exact.setdefault(self.addresses.at(symbol), symbol)
            elif candidate.startswith(name + "@") and not candidate.endswith("@plt"):
                versioned.setdefault(self.addresses.at(symbol), symbol)
        return list((exact or versioned).values())
