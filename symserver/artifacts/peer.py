"""One upstream server: the fetches in progress, and its recent misses and failures."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from indexer.base.errors import Error, LimitError, MalformedError, UpstreamError
from indexer.base.lru import LruCache
from indexer.base.tasks import SharedTasks
from symserver.artifacts.download import Downloader, UnreachableError
from symserver.artifacts.forwarded import FORWARDED_FOR

# A fetch downloads and stores one file. It returns False if the server does not have it.
Fetch = Callable[[Downloader], Awaitable[bool]]

_REMEMBERED = 50_000
_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 300.0
_RETRY_PATIENCE = 1.0

log = logging.getLogger(__name__)


@dataclass
class _Backoff:
    error: Error
    pause: float
    retry_at: float


class Peer:
    """Requests share a fetch only if they have passed through equally many servers.

    Servers may be each other's upstreams. A request that returns through such a loop has more hops
    than the one that caused it, so it never waits for the fetch that is waiting for it. A miss may
    only mean that `max_forwards` was reached, so it does not count for a request with fewer hops.
    """

    def __init__(self, downloader: Downloader, miss_time: float) -> None:
        self.downloader = downloader
        self.searchable_at = 0.0  # when /metadata may be asked again
        self._miss_time = miss_time
        # The next two are keyed by the path and the number of hops.
        self._fetches = SharedTasks()
        self._missing_until: LruCache[tuple[str, int], float] = LruCache(_REMEMBERED)
        self._backoffs: LruCache[str, _Backoff] = LruCache(_REMEMBERED)  # by path
        self._outage: _Backoff | None = None

    @property
    def is_down(self) -> bool:
        return self._outage is not None

    async def close(self) -> None:
        await self._fetches.close()
        await self.downloader.close()

    async def ask(self, path: str, fetch: Fetch, is_optional: bool) -> bool | Error:
        """Returns whether the server had the file, or the error that prevented an answer.

        After a failure, callers to whom the file is optional get the same error at once. Now and
        then one of them starts a retry, and waits only briefly for it.
        """
        now, hops = time.monotonic(), len(FORWARDED_FOR.get())
        if any((self._missing_until.get((path, n)) or 0) > now for n in range(hops + 1)):
            return False
        key = (path, hops)
        backoff = (self._outage or self._backoffs.get(path)) if is_optional else None
        if backoff is not None:
            if now < backoff.retry_at or self._fetches.running(key):
                return backoff.error
            backoff.retry_at = now + backoff.pause
        task = self._fetches.share(key, lambda: self._run(key, fetch))
        await asyncio.wait([task], timeout=_RETRY_PATIENCE if backoff else None)
        return backoff.error if backoff and not task.done() else task.result()

    async def _run(self, key: tuple[str, int], fetch: Fetch) -> bool | Error:
        path = key[0]
        try:
            is_found = await fetch(self.downloader)
        except Error as error:
            return self._note_failure(path, error)
        self._outage = None
        self._backoffs.pop(path)
        if not is_found:
            self._missing_until.put(key, time.monotonic() + self._miss_time)
        return is_found

    def _note_failure(self, path: str, cause: Error) -> Error:
        error = cause  # an error of our own store must not be blamed on the upstream
        if isinstance(cause, UnreachableError):
            error = UpstreamError(f"upstream {self.downloader.url} failed: {cause}")
        elif isinstance(cause, UpstreamError):
            error = UpstreamError(f"upstream {self.downloader.url} failed on {path}: {cause}")
        elif isinstance(cause, MalformedError | LimitError):
            kind = LimitError if isinstance(cause, LimitError) else UpstreamError
            error = kind(f"the file from {self.downloader.url}{path} was refused: {cause}")
        log.info("%s", error)
        if isinstance(cause, UnreachableError):
            self._outage = _prolong(self._outage, error)
        else:
            self._outage = None
            self._backoffs.put(path, _prolong(self._backoffs.get(path), error))
        return error


def _prolong(backoff: _Backoff | None, error: Error) -> _Backoff:
    now = time.monotonic()
    pause = min(backoff.pause * 2, _LONGEST_PAUSE) if backoff else _FIRST_PAUSE
    return _Backoff(error, pause, now + pause)
