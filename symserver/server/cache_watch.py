"""Tells the log when the cache stops doing its job, and when it does it again."""

import asyncio
import logging
import time

from indexer.store.cache.derived import DerivedCache
from indexer.store.cache.health import CacheCause, CacheHealth

SECONDS_BETWEEN_CACHE_CHECKS = 2
# The running total misses what others do to the cache, such as deleting it by hand.
_SECONDS_BETWEEN_LISTINGS = 3600

log = logging.getLogger(__name__)


class CacheWatch:
    def __init__(self, cache: DerivedCache) -> None:
        self._cache = cache
        self._cause: CacheCause | None = None
        # The budget at the last trim, and the time of that trim.
        self._trimmed: tuple[int, float] | None = None

    async def check(self) -> None:
        problem = (await asyncio.to_thread(self._tidy)).problem
        if problem is not None and problem.cause != self._cause:
            log.warning("%s; lookups still work, but repeat their work", problem.message)
        elif problem is None and self._cause is not None:
            log.info("the cache works again")
        self._cause = problem.cause if problem else None

    def _tidy(self) -> CacheHealth:
        space = self._cache.space
        space.overflow.sweep()
        account, now = space.ledger.read(), time.time()
        # A cache that cannot be trimmed is not listed again and again.
        budget, trimmed_at = self._trimmed or (None, 0)
        is_stale = now > max(account.listed_at, trimmed_at) + _SECONDS_BETWEEN_LISTINGS
        if is_stale or (account.total > account.budget and account.budget != budget):
            self._cache.trim()
            self._trimmed = account.budget, now
        return self._cache.health()
