"""Limits the requests that queue work, and the memory of their bodies. Downloads are exempt."""

import asyncio
import contextlib
from collections.abc import Iterator

from aiohttp import web

from indexer.base.limits import Limits
from symserver.wire.errors import RequestError

# This much of each body is not counted, so that large bodies cannot keep small ones out. It is no
# more than a socket's buffers take anyway.
_UNCOUNTED = 256 * 1024
_LARGEST_BODIES_AT_ONCE = 4


class Admission:
    def __init__(self, limits: Limits) -> None:
        # A few kilobytes can inflate to max_request_size, so only one body inflates at a time.
        self.inflating = asyncio.Lock()
        self._limits = limits
        self._pending = 0
        self._bytes_held = 0

    def check_room(self) -> None:
        if self._pending >= (limit := self._limits.max_pending_requests):
            raise RequestError(f"max_pending_requests, {limit}, are in progress", "overloaded")

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        self.check_room()
        self._pending += 1
        try:
            yield
        finally:
            self._pending -= 1

    def resize_body(self, old: int, new: int) -> None:
        """Counts a body's new size in memory. If that is too much, it raises and counts nothing."""
        growth = max(new, _UNCOUNTED) - max(old, _UNCOUNTED)
        limit = _LARGEST_BODIES_AT_ONCE * self._limits.max_request_size
        if self._bytes_held + growth > limit:
            raise RequestError(
                f"the bodies in progress fill {_LARGEST_BODIES_AT_ONCE} times max_request_size",
                "overloaded",
            )
        self._bytes_held += growth


ADMISSION = web.AppKey("admission", Admission)


def admitted(request: web.Request) -> contextlib.AbstractContextManager[None]:
    return request.app[ADMISSION].place()
