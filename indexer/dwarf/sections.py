"""The sections that a unit's entries point into."""

from dataclasses import dataclass

from indexer.base.source import EMPTY, Source


@dataclass(frozen=True)
class DebugSections:
    """Each field is the section `.debug_<field>`, inflated and relocated, or empty."""

    big_endian: bool
    info: Source = EMPTY
    abbrev: Source = EMPTY
    str: Source = EMPTY
    str_offsets: Source = EMPTY
    line: Source = EMPTY
    line_str: Source = EMPTY
    addr: Source = EMPTY
    aranges: Source = EMPTY
    ranges: Source = EMPTY
    rnglists: Source = EMPTY
    # The .debug_str of the supplementary (dwz) file, if that is at hand.
    supplementary_str: Source | None = None
    # Set only while `info` stands for DWARF 4's .debug_types, whose units have a longer header.
    types: Source | None = None

    @property
    def info_is_types(self) -> bool:
        return self.info is self.types


SECTION_FIELDS = (
    *("info", "str", "line", "abbrev", "rnglists", "ranges"),
    *("str_offsets", "line_str", "addr", "aranges"),
)
