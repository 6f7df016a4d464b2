"""What a source of functions and lines provides to `BuildReader`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from indexer.elf.file import ElfFile
from indexer.elf.identity import FileFormat
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.reasons import Explanation
from indexer.tables.symbol_builder import SymbolList
from indexer.tables.unit_map import Range, UnitClaims

if TYPE_CHECKING:
    from indexer.tables.build_reader import BuildReader

# Writes the rows of one unit for these addresses, and returns why they are incomplete, if so.
UnitDecoder: TypeAlias = Callable[[int, list[Range]], Explanation | None]


class Resolver:
    """A resolver that has only names overrides `symbols`, and one with lines also the others.

    It divides its code into units, which it numbers from 0. A unit is what is decoded at one time.
    """

    format = FileFormat.ELF  # it reads the builds whose primary file has this format
    embedded_table: str | None = None  # if set, only those whose executable has this table

    def __init__(self, reader: "BuildReader") -> None:
        self.reader = reader

    @staticmethod
    def is_embedded_in(elf: ElfFile) -> bool:
        """Whether an executable has the `embedded_table`. This is asked when it is indexed."""
        return False

    def symbols(self, found: SymbolList) -> None:
        """Adds to the symbols that earlier resolvers have found."""

    def units(self, claims: UnitClaims) -> None:
        """Adds the addresses of each unit to those that earlier resolvers have claimed."""

    def unit_count(self) -> int:
        """The same count that `units` gave to `claims`."""
        return 0

    def decoder(self, writer: FrameWriter) -> UnitDecoder:
        """The decoder may raise MalformedError or LimitError, which costs only that one unit."""
        raise NotImplementedError
