"""Bounds the requests that queue work, and their bodies in memory. Downloads never come here."""

import asyncio
import contextlib
from collections.abc import Iterator

from aiohttp import web

from indexer.base.limits import Limits
from symserver.wire.errors import RequestError

# No more than a socket's buffers take anyway, so large bodies cannot keep small ones out.
_UNCOUNTED = 256 * 1024
_LARGEST_BODIES_AT_ONCE = 4


class Admission:
    def __init__(self, limits: Limits) -> None:
        # A few kilobytes can inflate to max_request_size, so bodies take turns at that.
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
        """Accounts for a body in memory. Nothing changes if it is refused."""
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
