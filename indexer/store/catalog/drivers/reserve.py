"""Disk space that is held back for the catalog.

SQLite needs room to open a catalog, and to delete rows. Without this, a full disk would keep the
server from starting and `gc` from making room.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

RESERVE_SIZE = 4 << 20


@dataclass(frozen=True)
class Reserve:
    path: Path

    def refill(self) -> None:
        """Grows the reserve to its full size, unless the disk is full."""
        with contextlib.suppress(OSError), self.path.open("ab") as file:
            if (size := file.tell()) < RESERVE_SIZE:
                os.posix_fallocate(file.fileno(), size, RESERVE_SIZE - size)

    def release(self, amount: int = RESERVE_SIZE) -> bool:
        """Frees up to `amount` bytes of the reserve. Returns False if it was already empty."""
        try:
            size = self.path.stat().st_size
            os.truncate(self.path, max(size - amount, 0))
        except OSError:
            return False
        return size > 0
