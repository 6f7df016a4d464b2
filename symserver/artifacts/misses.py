"""Counts the requests for builds that the store lacks, in bounded memory."""

import time
from collections import Counter

_MOST_COUNTED = 10_000


class Misses:
    def __init__(self) -> None:
        self.since = int(time.time())
        self.counts: Counter[str] = Counter()

    def note(self, build_id: str, times: int = 1) -> None:
        self.counts[build_id] += times
        if len(self.counts) > _MOST_COUNTED:
            self.counts = Counter(dict(self.counts.most_common(_MOST_COUNTED // 10)))
