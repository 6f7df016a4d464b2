"""The sections that a unit's entries point into."""

from dataclasses import dataclass

from indexer.base.source import EMPTY, ByteSource


@dataclass(frozen=True)
class DebugSections:
    """Each field is the section `.debug_<field>`, inflated and relocated, or empty."""

    big_endian: bool
    info: ByteSource = EMPTY
    abbrev: ByteSource = EMPTY
    str: ByteSource = EMPTY
    str_offsets: ByteSource = EMPTY
    line: ByteSource = EMPTY
    line_str: ByteSource = EMPTY
    addr: ByteSource = EMPTY
    aranges: ByteSource = EMPTY
    ranges: ByteSource = EMPTY
    rnglists: ByteSource = EMPTY
    # The .debug_str of the supplementary (dwz) file, if that is at hand.
    supplementary_str: ByteSource | None = None
    # Set only while `info` stands for DWARF 4's .debug_types, whose units have a longer header.
    types: ByteSource | None = None

    @property
    def info_is_types(self) -> bool:
        return self.info is self.types


SECTION_FIELDS = (
    *("info", "str", "line", "abbrev", "rnglists", "ranges"),
    *("str_offsets", "line_str", "addr", "aranges"),
)
