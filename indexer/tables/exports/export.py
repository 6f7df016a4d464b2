"""What a writer hands back."""

from typing import NamedTuple

from indexer.base.source import Bytes
from indexer.tables.reasons import Reason


class Reasons:
    """Why a file answers less than it could: the gaps, and the first detail known of each."""

    def __init__(self) -> None:
        self.details: dict[int, str] = {}

    def add(self, gap: int, detail: str = "") -> None:
        for bit in Reason(gap):
            self.details[int(bit)] = self.details.get(int(bit)) or detail


class Export(NamedTuple):
    data: Bytes
    gaps: dict[int, str]
