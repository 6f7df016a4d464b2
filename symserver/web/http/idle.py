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
_DISCARD_UNSENT = struct.pack("ii", 1, 0)
_LOOKS_PER_TIMEOUT = 4
_LOOKS_AT_ONCE = 500


@dataclass(slots=True)
class _Watched:
    transport: asyncio.BaseTransport
    socket: socket.socket
    progressed_at: float
    acknowledged: int = 0


class IdleWatch:
    def __init__(self, timeout: float) -> None:
        # These connections wait for us, so they are not idle. A slow body has its own timeout.
        self.busy: set[asyncio.BaseTransport | None] = set()
        self.check_interval = timeout / _LOOKS_PER_TIMEOUT
        self._timeout = timeout
        # The key is the descriptor, so a new connection replaces the closed one that had it.
        self._watched: dict[int, _Watched] = {}

    def add(self, transport: asyncio.BaseTransport) -> None:
        if (connection := transport.get_extra_info("socket")) is not None:
            self._watched[connection.fileno()] = _Watched(transport, connection, time.monotonic())

    async def close_idle(self) -> None:
        """The server calls this every `check_interval` seconds."""
        for count, descriptor in enumerate(list(self._watched), 1):
            try:
                self._look_at(self._watched[descriptor])
            except OSError:  # the connection is closed
                del self._watched[descriptor]
            if count % _LOOKS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _look_at(self, watched: _Watched) -> None:
        info = watched.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        in_flight, acknowledged, unsent = _TCP_INFO.unpack(info)
        is_unread = in_flight or unsent
        now = time.monotonic()
        waits_for_us = watched.transport in self.busy and not is_unread
        if acknowledged != watched.acknowledged or waits_for_us:
            watched.acknowledged, watched.progressed_at = acknowledged, now
        elif now - watched.progressed_at >= self._timeout:
            if is_unread:
                watched.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
            # After the transport's abort(), a sendfile in progress would never return.
            with contextlib.suppress(OSError):
                watched.socket.shutdown(socket.SHUT_RDWR)


IDLE_WATCH = web.AppKey("idle_watch", IdleWatch)
