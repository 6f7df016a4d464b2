"""Finds a few symbols of a build, by name or by address."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from indexer.elf.file import SHT_SYMTAB, ElfFile
from indexer.tables.symbols import SymbolTable


class Extent(NamedTuple):
    address: int
    size: int


class SymbolSearch:
    def __init__(self, elf: ElfFile | None, whole_table: Callable[[], SymbolTable]) -> None:
        """`elf` is the file with the best symbols."""
        self.is_complete = elf is None or elf.section_of_type(SHT_SYMTAB) is not None
        self._whole_table = whole_table

    def named(self, name: str) -> list[Extent]:
        table = self._table
        return [Extent(table.addresses.at(n), table.sizes.at(n)) for n in table.named(name)]

    def first_start_from(self, address: int) -> int | None:
        position = bisect_left(self._starts, address)
        return self._starts[position] if position < len(self._starts) else None

    @cached_property
    def _table(self) -> SymbolTable:
        return self._whole_table()

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._table.addresses.buffer.cast("Q")[1:])
