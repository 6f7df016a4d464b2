"""An exported file, and the reasons why it is incomplete."""

from typing import NamedTuple

from indexer.base.source import Bytes
from indexer.tables.reasons import Reason


class Reasons:
    """Collects the reasons why an export is incomplete, and the first detail given for each."""

    def __init__(self) -> None:
        self.details: dict[int, str] = {}

    def add(self, reasons: int, detail: str = "") -> None:
        for bit in Reason(reasons):
            self.details[int(bit)] = self.details.get(int(bit)) or detail


class Export(NamedTuple):
    data: Bytes
    reasons: dict[int, str]
