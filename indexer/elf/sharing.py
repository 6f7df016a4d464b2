"""Limits the work that a file can cause by making many table entries point at the same bytes.

A million symbols that share one name of a megabyte take 25 MB to store, and a terabyte to read.
"""

from indexer.base.errors import MalformedError

# Linkers do make entries share equal names and tables, but never this many times on average.
_MOST_USES = 64
_SPARE = 1 << 20


class SharedBytes:
    """Counts the bytes read through a table. `size` is that of the table and what it points to."""

    def __init__(self, entries: str, size: int) -> None:
        self._entries = entries
        self._left = _MOST_USES * size + _SPARE

    def use(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise MalformedError(f"the {self._entries} overlap far more than a linker makes them")
