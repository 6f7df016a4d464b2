"""How a long job, such as a scan or `gc`, tells the user how far it has come."""

import time
from collections import Counter
from collections.abc import Callable

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """Is told how far a long job has come. This base class ignores it; subclasses show it."""

    def add_work(self, stage: str, amount: int) -> None:
        pass

    def advance(self, stage: str, amount: int) -> None:
        pass


class LoggedProgress(Progress):
    """Writes a line now and then, so a short job writes none."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._totals: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._written_at = time.monotonic()

    def add_work(self, stage: str, amount: int) -> None:
        self._totals[stage] += amount

    def advance(self, stage: str, amount: int) -> None:
        self._done[stage] += amount
        if self._totals[stage] and time.monotonic() - self._written_at >= _SECONDS_BETWEEN_LINES:
            self._written_at = time.monotonic()
            self._write(f"{stage}: {min(self._done[stage] / self._totals[stage], 1):.0%} done")
