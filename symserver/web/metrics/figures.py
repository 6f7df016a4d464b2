"""The store's totals, for `/metrics` and `/status`."""

import asyncio
import time

from aiohttp import web

from indexer.store.catalog.files import Catalog
from indexer.store.catalog.records import ScanRecord, Totals

_QUICK_SECONDS = 0.1
_REST_PER_SECOND_OF_WORK = 60


class StoreFigures:
    """Caches the totals, since adding them up reads a whole table. They are added up again only
    after a logged change and, where that is slow, only after resting 60 times what it last took."""

    def __init__(self) -> None:
        self.totals: Totals | None = None
        self.last_scan: ScanRecord | None = None
        self._generation = -1
        self._fresh_until = 0.0
        self._turn = asyncio.Lock()

    async def refresh(self, catalog: Catalog) -> Totals:
        async with self._turn:
            self.last_scan = await catalog.last_scan()
            generation, started = catalog.database.generation(), time.monotonic()
            is_stale = generation != self._generation and started >= self._fresh_until
            if self.totals is None or is_stale:
                self.totals, self._generation = await catalog.totals(), generation
                if (seconds := time.monotonic() - started) > _QUICK_SECONDS:
                    self._fresh_until = started + seconds * _REST_PER_SECOND_OF_WORK
            return self.totals


FIGURES = web.AppKey("figures", StoreFigures)
