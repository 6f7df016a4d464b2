"""Takes a connection away from this process, so that another process of the server can answer it.

A plain connection moves as its socket, with whatever has been read of the request in hand. The
state of TLS cannot move. So a TLS connection is either relayed, or closed after an answer, which
makes its client connect again.
"""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from aiohttp import web

from symserver.web.http.departure import DepartureAwareHandler
from symserver.web.http.skippable import skippable

_SHARED_ROUTE = re.compile(
    rb"POST /symbolize |(?:GET|HEAD) /buildid/\w+/(?:symbolize\?|debuginfo |executable )"
)
# With one of these, the end of the body is not plain to see, or the body needs the main process's
# budget, or something may be written before it is known that the answer is warm.
_MAIN_ONLY = re.compile(rb"\n(?:transfer-encoding|upgrade|content-encoding|expect|accept:.*ndjson)")
_CONTENT_LENGTH = re.compile(rb"\ncontent-length:\s*0*(\d{1,20})")
# An extra process holds a body twice, in case it gives it back. This is some 300,000 addresses.
_LARGEST_BODY = 4 << 20
# A connection counts as a client for this long after such a request.
_SECONDS_AS_CLIENT = 1
# One that an extra process has given back stays for this long, since it may soon be back again.
_SECONDS_TO_STAY = 0.5


class MovedConnection(NamedTuple):
    """What goes to the other process along with a socket."""

    received: bytes = b""  # empty if the connection has only just been accepted
    is_given_back: bool = False  # whether it moves because only the main process can answer
    tls_client: object = None  # the client's address, if the socket is a relay of its connection


class Mover:
    """Knows which connections are in use, and picks those that are to leave."""

    def __init__(self) -> None:
        self.send: Callable[[MovedConnection, socket.socket], None] | None = None
        # The main process only has to find where a request ends, so it keeps little of each.
        self.most_kept: float = 64 * 1024
        self.quota = 0  # how many more connections should leave
        self.leaving: set[asyncio.BaseTransport] = set()
        self._asked_at: dict[asyncio.BaseTransport, float] = {}
        self._stays_until: dict[asyncio.BaseTransport, float] = {}
        self._now = time.monotonic()

    def note_request(self, transport: asyncio.BaseTransport) -> bool:
        """Call it for a request that another process might answer. Returns whether one should."""
        if self.send is None:
            return False
        # Many connections end after their first request, and are not worth moving.
        is_reused = transport in self._asked_at
        self._asked_at[transport] = self._now
        if self.quota > 0 and is_reused and transport not in self._stays_until:
            self.quota -= transport not in self.leaving
            self.leaving.add(transport)
        return transport in self.leaving

    def keep_a_while(self, transport: asyncio.BaseTransport) -> None:
        self._stays_until[transport] = time.monotonic() + _SECONDS_TO_STAY

    def count_clients(self) -> int:
        """Also forgets what is out of date, so call it regularly."""
        now = self._now = time.monotonic()
        self._asked_at = {
            transport: at
            for transport, at in self._asked_at.items()
            if now - at < _SECONDS_AS_CLIENT and not transport.is_closing()
        }
        self._stays_until = {each: at for each, at in self._stays_until.items() if at > now}
        self.leaving.intersection_update(self._asked_at)
        return len(self._asked_at) - len(self.leaving)


MOVER = web.AppKey("mover", Mover)


class MovableHandler(DepartureAwareHandler):
    """aiohttp's parser does not tell whether it holds a part of a request, so this keeps track."""

    def __init__(self, *arguments: Any, mover: Mover, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._mover = mover
        self.unanswered = bytearray()  # what has come since the last request that was answered
        self._not_kept = 0  # how many bytes have come after those

    def data_received(self, data: bytes) -> None:
        mover, transport = self._mover, self.transport
        if mover.send is not None and transport is not None:
            if (
                not self.unanswered
                and is_for_any_process(data)
                and mover.note_request(transport)
                and not (uses_tls(transport) or transport.get_write_buffer_size())
                and self.move(MovedConnection(data))
            ):
                return
            if len(self.unanswered) < mover.most_kept and not self._not_kept:
                self.unanswered += data
            else:
                self._not_kept += len(data)
        super().data_received(data)

    def log_access(self, request: web.BaseRequest, *arguments: Any) -> None:
        """aiohttp calls this once a request is answered. Of an unusual one, such as one in chunks,
        too little is taken off here, and then the connection merely stays where it is."""
        size = self.unanswered.find(b"\r\n\r\n") + 4 + (request.content_length or 0)
        if not self._not_kept:
            del self.unanswered[:size]
        elif size == len(self.unanswered) + self._not_kept:
            self.unanswered, self._not_kept = bytearray(), 0
        super().log_access(request, *arguments)

    def move(self, moved: MovedConnection) -> bool:
        """For a plain connection that has nothing left to write. False if it has to stay."""
        assert self.transport is not None and self._mover.send is not None
        try:
            connection = self.transport.get_extra_info("socket").dup()
        except OSError:  # there is no descriptor to spare
            return False
        self.release(asyncio.Protocol()).abort()  # the client sees nothing, since a copy is open
        self._mover.send(moved, connection)
        return True

    def release(self, successor: asyncio.Protocol) -> asyncio.Transport:
        """Makes aiohttp forget the connection without closing it."""
        transport, self.transport = self.transport, None
        assert transport is not None
        transport.set_protocol(successor)
        if self._task_handler is not None:  # if it has not begun, it would fail without a server
            self._task_handler.cancel()
        self.connection_lost(None)
        return transport


def is_for_any_process(received: bytes | bytearray) -> bool:
    """Whether these bytes begin with a request that an extra process answers, if it is warm."""
    if not _SHARED_ROUTE.match(received) or (end := received.find(b"\r\n\r\n")) < 0:
        return False
    head = received[:end].lower()
    length = _CONTENT_LENGTH.search(head)
    return not _MAIN_ONLY.search(head) and (not length or int(length[1]) <= _LARGEST_BODY)


def uses_tls(transport: asyncio.BaseTransport) -> bool:
    return transport.get_extra_info("ssl_object") is not None


@skippable  # the fast path hands a connection that is to leave over to aiohttp
async def close_if_leaving(request: web.Request, response: web.StreamResponse) -> None:
    """A response hook, for TLS."""
    if request.transport in request.app[MOVER].leaving:
        response.force_close()
        response.headers["Connection"] = "close"
