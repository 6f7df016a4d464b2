"""The layout of a page index, which describes the pages of some sections of one file.

    for each section: a piece for each page, then a ROW for each page and one for the section's end
    an ENTRY for each section, then the TRAILER

A piece is one zstd frame. It holds the page's window if the page has a checkpoint, and otherwise
the page itself. Offsets count from the start of the index.
"""

import struct

# The page's offset in the content, its checkpoint's bit or COPIED, its piece's offset, and the
# CRC-32 of its content.
ROW = struct.Struct("<QQQI")
COPIED = 0
# The section's number, and the offset, size and CRC-32 of its rows.
ENTRY = struct.Struct("<IQQI")
# The size and CRC-32 of the entries, and MAGIC. An index with another magic is not used.
TRAILER = struct.Struct("<II8s")
MAGIC = b"sympage1"

# Inflating a section below this size whole takes a millisecond, so it gets no pages.
WORTH_PAGING = 512 * 1024
