"""A build's symbols, by address and by name, and where its code lies."""

from collections.abc import Iterable
from hashlib import blake2b

from isal.isal_zlib import crc32

from indexer.base.arrays import Column
from indexer.base.source import Bytes
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.symbol_names import ANY_LTO_SUFFIX, ANY_VERSION
from indexer.elf.layout import CodeLayout
from indexer.tables.demangle import Dialect, Namer
from indexer.tables.pack import unpack
from indexer.tables.strings import Strings

# The flags of an entry in the name index. A secondary symbol is a part, a copy or an old version
# of a function that has a better one. A shortened name lacks something, such as its parameters.
SECONDARY, SHORTENED = 1, 2


def name_hash(name: bytes) -> int:
    """Ignores a version suffix, so that `memcpy@@GLIBC_2.14` is found as `memcpy`."""
    return crc32(name.partition(b"@")[0])


def spelling_hash(name: str) -> int:
    """Ignores spaces, on which demanglers differ. With 64 bits the index need not keep names."""
    squeezed = name.replace(" ", "").encode("utf-8", "replace")
    return int.from_bytes(blake2b(squeezed, digest_size=8).digest(), "little")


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
        self._name_index: dict[str, Column] = {}

    def function_name(self, symbol: int) -> tuple[str, str]:
        """The name and linkage name of the function that a symbol in `spans` belongs to."""
        function = self.strings.text(self.functions.at(symbol))
        return function, self.strings.text(self.linkage_names.at(symbol))

    def named(self, name: str) -> list[int]:
        """Returns one symbol for each address with this name. Static functions may share a name.

        The name may end in ANY_VERSION. A name as we print it, or one that ends in ANY_LTO_SUFFIX,
        is found only once the table has its name index; see `needs_name_index`.
        """
        if name.endswith(ANY_LTO_SUFFIX):
            found = self._as_written(name.removesuffix(ANY_LTO_SUFFIX)) + self._in_index(name)
        else:
            found = self._as_written(name) or self._in_index(name)
        by_address: dict[int, int] = {}
        for symbol in found:
            by_address.setdefault(self.addresses.at(symbol), symbol)
        return list(by_address.values())

    def needs_name_index(self, names: Iterable[str]) -> bool:
        """Whether `add_name_index` must be called before `named` can answer for these names."""
        return not self._name_index and not all(map(self._as_written, names))

    def add_name_index(self, data: Bytes) -> None:
        """Takes what `names.build_name_index` has made of this table."""
        self._name_index = unpack(data, type(None))[1]

    def _as_written(self, name: str) -> list[int]:
        wants_all = name.endswith(ANY_VERSION)
        name = name.removesuffix(ANY_VERSION)
        default, others = [], []
        for position in _positions(self._name_hashes, name_hash(name.encode("utf-8", "replace"))):
            symbol = self._by_name.at(position)
            candidate = self.strings.text(self.names.at(symbol))
            if candidate == name or candidate.startswith(name + "@@"):
                default.append(symbol)
            elif candidate.startswith(name + "@") and not candidate.endswith("@plt"):
                others.append(symbol)
        return default + others if wants_all else default or others

    def _in_index(self, name: str) -> list[int]:
        if not self._name_index:
            return []
        unwanted = 0 if name.endswith(ANY_VERSION) else SECONDARY
        wanted = spelling_hash(name.removesuffix(ANY_VERSION))
        whole, shortened = [], []
        for position in _positions(self._name_index["hashes"], wanted):
            flags = self._name_index["flags"].at(position)
            symbol = self._name_index["symbols"].at(position)
            if flags & unwanted:
                continue
            if flags & SHORTENED:
                shortened.append(symbol)
            else:
                whole.append(symbol)
        return whole or shortened


def _positions(hashes: Column, wanted: int) -> Iterable[int]:
    """The positions in a sorted column that hold this value, from the last to the first."""
    first = hashes.rank(wanted - 1, 0, hashes.size) if wanted else 0
    return range(first, hashes.rank(wanted, 0, hashes.size))[::-1]
