"""What this process has served and scanned.

These are plain numbers that only the event loop touches. prometheus-client's own counters would
take a lock and look up their labels on each use, so it is given these only for /metrics.
"""

import contextlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import AsyncIterator

from aiohttp import web

from indexer.store.catalog import search
from indexer.store.catalog.database import Reader

BUCKET_SECONDS = (0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
LOOSE = "file"
_USUAL_SUFFIXES = (".rpm", ".deb", ".ddeb", ".ipk")


class Responses:
    """The totals of the responses that one route gave with one status."""

    __slots__ = ("buckets", "seconds", "size")

    def __init__(self) -> None:
        self.buckets = [0] * (len(BUCKET_SECONDS) + 1)
        self.seconds = 0.0
        self.size = 0

    def add(self, other: "Responses") -> None:
        self.buckets = list(map(sum, zip(self.buckets, other.buckets, strict=True)))
        self.seconds += other.seconds
        self.size += other.size


class Activity:
    def __init__(self, package_suffixes: tuple[str, ...] | None) -> None:
        self.responses: defaultdict[tuple[str, int], Responses] = defaultdict(Responses)
        self.is_scanning = False
        self.scans: Counter[str] = Counter(finished=0, failed=0)
        self.files_read = 0
        self.grooms = 1  # scripts wait for the groom that elfutils does when it starts
        self.scanned: Counter[str] = Counter()  # by source
        self.found: Counter[tuple[str, str]] = Counter()  # by type and source
        self._suffixes = package_suffixes or _USUAL_SUFFIXES
        self._visited: Counter[str] | None = None

    def note_response(self, route: str, status: int, seconds: float, size: int) -> None:
        responses = self.responses[route, status]
        responses.buckets[bisect_left(BUCKET_SECONDS, seconds)] += 1
        responses.seconds += seconds
        responses.size += size

    def note_groom(self) -> None:
        """SIGUSR2 makes elfutils groom its database. We only count it, for scripts that wait."""
        self.grooms += 1

    @contextlib.asynccontextmanager
    async def scanning(self, database: Reader) -> AsyncIterator[None]:
        """Wraps a scan. Its end is counted last, since scripts then read the other counts."""
        self.is_scanning = True
        outcome, read_before = "failed", self.files_read
        try:
            if self._visited is None:
                self._visited = await self._count_visits(database)
            newest = await search.newest_number(database)
            yield
            if self.files_read > read_before:
                before, self._visited = self._visited, await self._count_visits(database)
                self.scanned += self._visited - before
                await self._count_found(database, newest)
            outcome = "finished"
        finally:
            self.scans[outcome] += 1
            self.is_scanning = False

    async def _count_visits(self, database: Reader) -> Counter[str]:
        counts: Counter[str] = Counter()
        async for names in search.visited_names(database):
            counts.update(map(self._source, names))
        return counts

    async def _count_found(self, database: Reader, newest: int) -> None:
        async for page in search.since(database, newest):
            self.found.update(
                (kind, self._source(found.path)) for found in page for kind in found.types()
            )

    def _source(self, name: str) -> str:
        if not name.endswith(self._suffixes):
            return LOOSE
        return f"{next(filter(name.endswith, self._suffixes))} archive"


ACTIVITY = web.AppKey("activity", Activity)
