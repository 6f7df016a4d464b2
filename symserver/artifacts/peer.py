"""One upstream server: the fetches in progress, and its recent misses and failures."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from indexer.base.errors import Error, LimitError, MalformedError, UpstreamError
from symserver.artifacts.download import Downloader, UnreachableError
from symserver.artifacts.forwarded import FORWARDED_FOR

# Downloads and stores one thing. False for a miss.
Fetch = Callable[[Downloader], Awaitable[bool]]

_REMEMBERED = 50_000
_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 300.0
_RETRY_PATIENCE = 1.0

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

log = logging.getLogger(__name__)


@dataclass
class _Backoff:
    error: Error
    pause: float
    retry_at: float


class Peer:
    """Fetches and misses are shared only among requests that have come equally far.

    A request that comes back round a loop has come further, so it never waits for the fetch that
    waits for it. And a miss that a loop guard caused says nothing to a request with hops to spare.
    """

    def __init__(self, downloader: Downloader, miss_time: float) -> None:
        self.downloader = downloader
        self.searchable_at = 0.0  # when /metadata may be asked again
        self._miss_time = miss_time
        self._running: dict[tuple[str, int], asyncio.Task[bool | Error]] = {}
        self._missing_until: dict[tuple[str, int], float] = {}
        self._troubles: dict[str, _Backoff] = {}  # by path
        self._outage: _Backoff | None = None

    @property
    def is_down(self) -> bool:
        return self._outage is not None

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.downloader.close()

    async def ask(self, path: str, fetch: Fetch, is_optional: bool) -> bool | Error:
        """Whether it had the file, or why that is not known.

        An optional file is not waited for again after a failure, but retried now and then.
        """
        now, hops = time.monotonic(), len(FORWARDED_FOR.get())
        if any(self._missing_until.get((path, fewer), 0) > now for fewer in range(hops + 1)):
            return False
        key = (path, hops)
        trouble = (self._outage or self._troubles.get(path)) if is_optional else None
        if trouble is not None:
            if now < trouble.retry_at or key in self._running:
                return trouble.error
            trouble.retry_at = now + trouble.pause
        if key not in self._running:  # a task of its own, so that no caller's leaving ends it
            self._running[key] = asyncio.create_task(self._run(key, fetch))
        task = self._running[key]
        await asyncio.wait([task], timeout=_RETRY_PATIENCE if trouble else None)
        return trouble.error if trouble and not task.done() else task.result()

    async def _run(self, key: tuple[str, int], fetch: Fetch) -> bool | Error:
        path = key[0]
        try:
            is_found = await fetch(self.downloader)
        except Error as error:
            return self._note_failure(path, error)
        finally:
            del self._running[key]
        self._outage = None
        self._troubles.pop(path, None)
        if not is_found:
            _remember(self._missing_until, key, time.monotonic() + self._miss_time)
        return is_found

    def _note_failure(self, path: str, cause: Error) -> Error:
        error = cause  # a fault of our own store is not the upstream's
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
            _remember(self._troubles, path, _prolong(self._troubles.get(path), error))
        return error


def _prolong(trouble: _Backoff | None, error: Error) -> _Backoff:
    now = time.monotonic()
    pause = min(trouble.pause * 2, _LONGEST_PAUSE) if trouble else _FIRST_PAUSE
    return _Backoff(error, pause, now + pause)


def _remember(memory: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]
