"""Closes connections that make no progress for idle_timeout.

Progress is the kernel's count of the bytes that the client has acknowledged. Reading it costs the
requests nothing, and works alike for the fast path, aiohttp, TLS and sendfile. A client that sends
its headers for ever gets no answer to acknowledge, so it counts as idle too.
"""

import asyncio
import contextlib
import socket
import struct
import time
from dataclasses import dataclass

from aiohttp import web

# Three fields of Linux's struct tcp_info: tcpi_unacked, tcpi_bytes_acked and tcpi_notsent_bytes.
_TCP_INFO = struct.Struct("=24xI92xQ16xI")
# And tcpi_last_data_sent: the milliseconds since then, or since the connection was made.
_SILENCE = struct.Struct("=44xI")
_NO_LINGER = struct.pack("ii", 1, 0)
# While clients wait for room, a connection that has had nothing from us for this long gives way.
QUIET_SECONDS = 10
# A client that has waited in the backlog is silent already, but its request is yet to be read.
_SECONDS_TO_ASK = 1
_LOOKS_PER_TIMEOUT = 4
_LOOKS_AT_ONCE = 500


@dataclass(slots=True)
class _Watched:
    transport: asyncio.Transport
    socket: socket.socket
    accepted_at: float
    progressed_at: float
    acknowledged: int = 0

    def tcp_info(self) -> bytes:
        return self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)

    def reset(self) -> None:
        reset_on_close(self.socket)
        if not self.transport.is_closing():
            self.transport.abort()
        else:  # TLS is waiting for the client's goodbye, and its abort() may no longer work
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


class IdleWatch:
    def __init__(self, timeout: float) -> None:
        # These connections wait for us, so they are not idle. A slow body has its own timeout.
        self.busy: set[asyncio.BaseTransport | None] = set()
        self.check_interval = timeout / _LOOKS_PER_TIMEOUT
        self._timeout = timeout
        # The key is the descriptor, so a new connection replaces the closed one that had it.
        self._watched: dict[int, _Watched] = {}

    def add(self, transport: asyncio.Transport) -> None:
        if (connection := transport.get_extra_info("socket")) is not None:
            now = time.monotonic()
            self._watched[connection.fileno()] = _Watched(transport, connection, now, now)

    async def close_idle(self) -> None:
        """The server calls this every `check_interval` seconds."""
        for count, descriptor in enumerate(list(self._watched), 1):
            try:
                self._look_at(self._watched[descriptor])
            except OSError:  # the connection is closed
                del self._watched[descriptor]
            if count % _LOOKS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def make_room(self, count: int) -> None:
        """Closes up to `count` quiet connections that are owed nothing."""
        idle = []
        for watched in self._watched.values():
            if watched.transport in self.busy:
                continue
            with contextlib.suppress(OSError):  # the connection is closed
                info = watched.tcp_info()
                in_flight, acknowledged, unsent = _TCP_INFO.unpack(info)
                if not in_flight and not unsent:
                    idle.append((acknowledged > 0, _SILENCE.unpack_from(info)[0] / 1000, watched))
        # Those that have never had an answer go first, and then those that were served longest ago.
        idle.sort(key=lambda each: (each[0], -each[1]))
        for _, silence, watched in idle[:count]:
            if (
                silence >= QUIET_SECONDS
                and time.monotonic() - watched.accepted_at >= _SECONDS_TO_ASK
            ):
                watched.reset()

    def _look_at(self, watched: _Watched) -> None:
        in_flight, acknowledged, unsent = _TCP_INFO.unpack(watched.tcp_info())
        is_unread = in_flight or unsent
        now = time.monotonic()
        waits_for_us = watched.transport in self.busy and not is_unread
        if acknowledged != watched.acknowledged or waits_for_us:
            watched.acknowledged, watched.progressed_at = acknowledged, now
        elif now - watched.progressed_at >= self._timeout:
            if is_unread:
                reset_on_close(watched.socket)
            # After the transport's abort(), a sendfile in progress would never return.
            with contextlib.suppress(OSError):
                watched.socket.shutdown(socket.SHUT_RDWR)


def has_unread_bytes(connection: socket.socket) -> bool:
    """Whether the client has yet to acknowledge something that was written to it."""
    try:
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    except OSError:  # the connection is closed
        return False
    in_flight, _, unsent = _TCP_INFO.unpack(info)
    return bool(in_flight or unsent)


def reset_on_close(connection: socket.socket) -> None:
    """This discards what is unsent. And if a request is just on its way, libdebuginfod tries again
    after a reset, whereas it remembers a clean close as a miss."""
    with contextlib.suppress(OSError):  # it is closed already
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)


IDLE_WATCH = web.AppKey("idle_watch", IdleWatch)
