"""Passes the bytes of a TLS connection, decrypted, to and from the main process."""

import asyncio
from collections.abc import Callable
from typing import cast

from symserver.web.http.idle import has_unread_bytes, reset_on_close


class _RelayEnd(asyncio.Protocol):
    """Writes what it reads to the other end, and reads no faster than that end can write."""

    transport: asyncio.Transport
    other: "_RelayEnd"

    def __init__(self, relay: "Relay") -> None:
        self._relay = relay

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._relay.last_speaker = self
        if not self.other.transport.is_closing():
            self.other.transport.write(data)

    def pause_writing(self) -> None:
        self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        self.other.transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._relay.note_loss(self)


class Relay:
    def __init__(self, on_end: Callable[["Relay"], None]) -> None:
        self.client, self.main = _RelayEnd(self), _RelayEnd(self)
        self.client.other, self.main.other = self.main, self.client
        self.last_speaker = self.client
        self._on_end = on_end
        self._has_begun = False

    def begin(self, transport: asyncio.Transport) -> None:
        """Call it once `main` is connected, and `client` has become the transport's protocol."""
        self.client.connection_made(transport)
        self._socket = transport.get_extra_info("socket")
        self._has_begun = True
        transport.resume_reading()

    @property
    def has_more_to_send(self) -> bool:
        return not self.main.transport.is_closing() or has_unread_bytes(self._socket)

    def note_loss(self, end: _RelayEnd) -> None:
        if not self._has_begun:
            return
        client = self.client.transport
        if end is self.client:
            self.main.transport.close()
            self._on_end(self)
        elif client.is_closing():
            return
        elif self.last_speaker is self.client:
            # A debugger would remember a clean close without an answer as a miss.
            reset_on_close(self._socket)
            client.abort()
        else:
            client.close()
