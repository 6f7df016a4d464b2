"""The DWARF sections of a slice while they are written. All are in the 32-bit format."""

from collections.abc import Sequence

from indexer.base.arrays import Vector
from indexer.tables.exports.encoder import Encoder
from indexer.tables.exports.export import Reasons

_RLE_START_LENGTH = 7


class Output:
    def __init__(self, big_endian: bool, reasons: Reasons) -> None:
        self.big_endian = big_endian
        self.reasons = reasons
        self.info = Encoder(big_endian)
        self.line = Encoder(big_endian)
        self._abbrev = Encoder(big_endian)
        self._str = Encoder(big_endian)
        self._aranges = Encoder(big_endian)
        self._ranges = Encoder(big_endian)
        self._rnglists = Encoder(big_endian)
        self._strings: dict[bytes, int] = {}
        self._codes: dict[tuple[int, bool, bytes], int] = {}

    def string(self, text: bytes) -> int:
        offset = self._strings.get(text)
        if offset is None:
            offset = self._strings[text] = self._str.size()
            self._str.write(text + b"\0")
        return offset

    def abbreviation(self, tag: int, has_children: bool, attributes: bytes) -> int:
        """Returns the abbreviation's code in the table that all units share, adding it if new."""
        key = (tag, has_children, attributes)
        code = self._codes.get(key)
        if code is None:
            code = self._codes[key] = len(self._codes) + 1
            for number in (code, tag, has_children):
                self._abbrev.uleb(number)
            self._abbrev.write(attributes + b"\0\0")
        return code

    def range_list(self, bounds: Vector, version: int, address_size: int) -> int:
        """Writes a list of these alternating low and high addresses, and returns its offset."""
        if version < 5:
            offset = self._ranges.size()
            for at in range(len(bounds)):
                self._ranges.address(bounds[at], address_size)
            self._ranges.write(bytes(2 * address_size))
            return offset
        lists = self._rnglists
        if not lists.size():
            lists.open_length()
            lists.uint(5, 2)
            lists.write(bytes((address_size, 0, 0, 0, 0, 0)))  # no segments, no offset table
        offset = lists.size()
        for at in range(0, len(bounds), 2):
            lists.u8(_RLE_START_LENGTH)
            lists.address(bounds[at], address_size)
            lists.uleb(bounds[at + 1] - bounds[at])
        lists.u8(0)
        return offset

    def add_aranges(self, unit: int, ranges: Sequence[tuple[int, int]], address_size: int) -> None:
        """elfutils finds the unit for an address only through `.debug_aranges`."""
        table = self._aranges
        start = table.open_length()
        table.uint(2, 2)
        table.uint(unit, 4)
        table.write(bytes((address_size, 0)))
        table.write(bytes((start - table.size()) % (2 * address_size)))
        for low, high in ranges:
            table.address(low, address_size)
            table.uint(high - low, address_size)
        table.write(bytes(2 * address_size))
        table.close_length(start)

    def finish(self) -> dict[str, Encoder]:
        """The sections that have content, by name."""
        if self._codes:
            self._abbrev.u8(0)
        if self._rnglists.size():
            self._rnglists.close_length(0)
        sections = {
            ".debug_info": self.info,
            ".debug_abbrev": self._abbrev,
            ".debug_str": self._str,
            ".debug_line": self.line,
            ".debug_aranges": self._aranges,
            ".debug_ranges": self._ranges,
            ".debug_rnglists": self._rnglists,
        }
        return {name: section for name, section in sections.items() if section.size()}
