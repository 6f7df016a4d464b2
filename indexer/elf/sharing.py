"""Bounds the work that entries cause by pointing at the same bytes.

A million symbols that share one name of a megabyte take 25 MB to store, and a terabyte to read.
"""

from indexer.base.errors import MalformedError

# Linkers merge equal names and tables, which saves far less than this.
_MOST_USES = 64
_SPARE = 1 << 20


class SharedBytes:
    """Counts what is read through the entries of a table. `size` includes what they point to."""

    def __init__(self, entries: str, size: int) -> None:
        self._entries = entries
        self._left = _MOST_USES * size + _SPARE

    def use(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise MalformedError(f"the {self._entries} overlap far more than a linker makes them")
