"""The link to a supplementary file, which dwz fills with what several files have in common.

GNU's `.gnu_debugaltlink` is a path and the file's build-id. DWARF 5's `.debug_sup` is a version,
a flag that is set in the supplementary file itself, a path and a checksum. Paths are ignored.
"""

from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.base.source import ByteSource


class SupplementLink(NamedTuple):
    is_supplement: bool
    checksum: bytes


def read_alt_link(section: ByteSource) -> bytes:
    cursor = Cursor(section, ".gnu_debugaltlink")
    cursor.skip_string()
    return cursor.take(cursor.end - cursor.pos)


def read_debug_sup(section: ByteSource) -> SupplementLink:
    cursor = Cursor(section, ".debug_sup")
    cursor.skip(2)
    is_supplement = cursor.u8() != 0
    cursor.skip_string()
    return SupplementLink(is_supplement, cursor.take(cursor.uleb()))
