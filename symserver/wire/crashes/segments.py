"""A segment of code, as an ELF file's program headers describe it."""

from typing import NamedTuple


class LinkedSegment(NamedTuple):
    offset: int  # in the file
    address: int  # as the linker gave it
    size: int

    @property
    def displacement(self) -> int:
        """An address in the segment less its offset in the file."""
        return self.address - self.offset
