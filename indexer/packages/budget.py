"""What unpacking one file may cost in all.

A limit on each member does not bound an archive: it may have millions, and one that is of no
interest must still be decompressed to reach the next. Real archives can be far larger than any one
file, but only by being large themselves. So the allowance grows with the size of the outer file.
"""

from collections.abc import Iterable, Iterator

from indexer.base.errors import LimitError
from indexer.base.limits import Limits
from indexer.packages.stream import Chunk

# Debug packages expand 3 to 10 times.
_EXPANSION = 100
# Unpacking this much is quick. With it, a member that is past a very low `max_file_size` fails by
# itself, and does not spend the whole package's budget.
_SPARE = 64 << 20
# Reading a member's header, and one call of a decoder, are charged as the number of bytes that take
# about as long to unpack.
_MEMBER_COST = 16 << 10
_STEP_COST = 4 << 10


class Budget:
    """Once the budget is spent every check fails, so the error is reported for the outer file and
    not for one member."""

    def __init__(self, limits: Limits, file_size: int, threads: int) -> None:
        self.threads = threads
        # The most memory that a decoder may use for the window or dictionary that a header asks
        # for.
        self.memory = limits.max_worker_memory
        self._max_file_size = limits.max_file_size
        self._left = limits.max_file_size + _SPARE + _EXPANSION * file_size

    def check(self) -> None:
        if self._left < 0:
            raise LimitError(
                f"its members are too large or too many: they pass max_file_size"
                f" ({self._max_file_size} bytes) plus {_EXPANSION} times its own size"
            )

    def add_member(self, name_size: int = 0, size_to_pass: int = 0) -> None:
        """Charges for one member. Its content, `size_to_pass`, is charged later as it is
        decompressed, but if that cannot fit the budget fails now."""
        self._left -= _MEMBER_COST + name_size
        if size_to_pass > self._left:
            self._left = -1
        self.check()

    def charged(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            self._left -= max(len(chunk), _STEP_COST)
            self.check()
            yield chunk
