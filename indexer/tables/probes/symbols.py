"""Finds a few symbols of a build, by name or by address."""

import contextlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple, Protocol

from indexer.base.errors import MalformedError
from indexer.base.source import Bytes
from indexer.base.symbol_names import ANY_LTO_SUFFIX, ANY_VERSION, without_lto_suffix
from indexer.elf.file import SHT_DYNSYM, SHT_SYMTAB, STT_GNU_IFUNC, ElfFile, Section
from indexer.elf.symbols import read_columns
from indexer.tables.symbols import SymbolTable

# What may follow a name in a string table: a version, or what link-time optimisation adds.
_ENDING = re.compile(rb"[\0@]|([.$][\w.$]{1,200})\0")
_KINDS = (0, 1, 2, STT_GNU_IFUNC)  # label, variable, function, indirect function
_ASSEMBLERS_OWN = (b"\0", b"$", b".L")


class Extent(NamedTuple):
    address: int
    size: int


class Symbols(Protocol):
    lists_all_names: bool  # if not, a name that is not found may still be in the build
    lists_all_starts: bool

    def named(self, name: str) -> list[Extent]: ...

    def first_start_from(self, address: int) -> int | None:
        """The lowest address, from this one on, at which a symbol starts."""


class RawSymbols:
    """Searches an ELF file's table as it lies, which is far quicker than indexing it.

    It knows no name that has to be worked out first, such as a demangled one or a PLT stub's.
    """

    lists_all_names = False

    def __init__(self, elf: ElfFile, table: Section, names: Collection[str]) -> None:
        """Only `names` can be asked for, since all are found in one pass."""
        self.lists_all_starts = table.type == SHT_SYMTAB
        strings = elf.uncompressed(elf.linked_section(table))
        self._strings = strings.read(0, strings.size)
        self._names, self._addresses, sizes, self._infos, self._sections = read_columns(elf, table)
        wanted = defaultdict(list)
        for name in names:
            for offset in self._occurrences(name.encode("utf-8", "replace")):
                wanted[offset].append(name)
        self._found: dict[str, list[Extent]] = defaultdict(list)
        offsets = self._names.freeze(4).buffer.cast("I") if wanted else ()
        for row in compress(count(), map(wanted.__contains__, offsets)):
            for name in wanted[offsets[row]] if self._is_listed(row) else ():
                self._found[name].append(Extent(self._addresses.at(row), sizes.at(row)))

    def named(self, name: str) -> list[Extent]:
        return self._found[name]

    def first_start_from(self, address: int) -> int | None:
        order, start_of = self._order, self._addresses.at
        rows = order[bisect_left(order, address, key=start_of) :]
        return next((start_of(row) for row in rows if self._is_listed(row)), None)

    @cached_property
    def _order(self) -> memoryview:
        return self._addresses.order().freeze(8).buffer.cast("Q")

    def _is_listed(self, row: int) -> bool:
        is_defined = self._sections.at(row) and self._infos.at(row) & 15 in _KINDS
        return bool(is_defined) and not self._strings.startswith(
            _ASSEMBLERS_OWN, self._names.at(row)
        )

    def _occurrences(self, name: bytes) -> Iterator[int]:
        """Linkers let one name be the tail of another, so a name may start anywhere."""
        at = -1
        while name and (at := self._strings.find(name, at + 1)) >= 0:
            ending = _ENDING.match(self._strings, at + len(name))
            if ending and (not ending[1] or without_lto_suffix(f"f{ending[1].decode()}") == "f"):
                yield at


def raw_symbols(elf: ElfFile, names: Collection[str]) -> RawSymbols | None:
    """Returns None if the file has no sound table whose addresses can be taken as they are."""
    table = elf.section_of_type(SHT_SYMTAB) or elf.section_of_type(SHT_DYNSYM)
    architecture = elf.architecture
    if table and not (architecture.has_thumb_bit or architecture.has_function_descriptors):
        with contextlib.suppress(MalformedError):
            return RawSymbols(elf, table, names)
    return None


class IndexedSymbols:
    """The table that lookups use, which has the names from all of a build's sources."""

    def __init__(
        self, table: SymbolTable, name_index: Callable[[], Bytes], is_complete: bool
    ) -> None:
        self.lists_all_names = self.lists_all_starts = is_complete and not table.error
        self._table = table
        self._name_index = name_index

    def named(self, name: str) -> list[Extent]:
        table = self._table
        if table.needs_name_index([name + ANY_VERSION]):
            table.add_name_index(self._name_index())
        numbers = table.named(name + ANY_VERSION) + table.named(name + ANY_LTO_SUFFIX)
        return [Extent(table.addresses.at(n), table.sizes.at(n)) for n in numbers]

    def first_start_from(self, address: int) -> int | None:
        position = bisect_left(self._starts, address)
        return self._starts[position] if position < len(self._starts) else None

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._table.addresses.buffer.cast("Q")[1:])
