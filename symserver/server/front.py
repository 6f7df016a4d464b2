"""Everything between a socket and the routes, which each answering process has for itself."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable
from typing import Self, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from symserver.server.listener import Listener
from symserver.stores import worker_count
from symserver.web.context import SERVICE
from symserver.web.http.fast_path import FastPath
from symserver.web.http.moving import MOVER, MovedConnection

# A request that has come with its connection reaches its handler in fewer turns of the event loop.
_TURNS_TO_SETTLE = 10
_LEAST_PATIENCE = 0.01  # aiohttp takes a timeout of zero for none


class Front:
    def __init__(self, runner: web.AppRunner) -> None:
        app, settings = runner.app, runner.app[SERVICE].options
        self._runner = runner
        self._server = cast(web.Server, runner.server)
        self._mover = app[MOVER]
        self._fast_path = FastPath(app, self._server)
        self.listener = Listener(
            self._fast_path, self._fast_path.idle_watch, settings.web, worker_count(settings)
        )
        self._is_stopping = False

    @classmethod
    async def open(cls, app: web.Application) -> Self:
        logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
        runner = web.AppRunner(app)
        await runner.setup()
        try:
            return cls(runner)
        except BaseException:
            await runner.cleanup()
            raise

    def adopt(self, moved: MovedConnection, connection: socket.socket) -> None:
        """Takes a connection that another process has had."""
        if moved.received:
            self.listener.open(connection, lambda: _Arrival(self, moved))
        else:
            self.listener.open(connection)

    def continue_with(self, moved: MovedConnection, transport: asyncio.Transport) -> None:
        if moved.tls_client is not None:
            # aiohttp and the routes learn who asks, and that it is over TLS, only from these.
            extra = {"peername": moved.tls_client, "sslcontext": True, "ssl_object": True}
            transport._extra.update(extra)  # type: ignore[attr-defined]
        if moved.is_given_back:
            self._mover.keep_a_while(transport)
        # The idle watch cannot see into a relay, so one needs aiohttp's own timeout.
        is_fast = moved.tls_client is None and not self._is_stopping
        protocol = self._fast_path() if is_fast else self._fast_path.slow()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)

    async def finish_requests(self, seconds: float, *meanwhile: Awaitable[None]) -> None:
        """Also finishes the requests that are adopted until all of `meanwhile` has ended."""
        deadline = time.monotonic() + seconds
        self._is_stopping = True
        self.listener.close()
        await _settle()
        self._fast_path.close()
        await asyncio.sleep(0)
        self._server.pre_shutdown()
        await self._runner.app.shutdown()
        # aiohttp waits this long twice: for the handlers to end, and again once it cancels them.
        ending = [each.shutdown(seconds / 2) for each in self._server.connections]
        await asyncio.gather(*ending, *meanwhile)
        await _settle()
        self._server.pre_shutdown()
        await self._server.shutdown(max(deadline - time.monotonic(), _LEAST_PATIENCE) / 2)
        await self._runner.app.cleanup()


class _Arrival(asyncio.Protocol):
    def __init__(self, front: Front, moved: MovedConnection) -> None:
        self._front, self._moved = front, moved

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._front.continue_with(self._moved, cast(asyncio.Transport, transport))
        # By then the transport can be paused, and it has read nothing yet.
        asyncio.get_running_loop().call_soon(self._replay, transport)

    def _replay(self, transport: asyncio.BaseTransport) -> None:
        if not transport.is_closing():
            cast(asyncio.Protocol, transport.get_protocol()).data_received(self._moved.received)


async def _settle() -> None:
    for _ in range(_TURNS_TO_SETTLE):
        await asyncio.sleep(0)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drops aiohttp's traceback for a badly framed body. The client has been told its mistake."""
    client_errors = (HttpProcessingError, web.RequestPayloadError)
    return not (record.exc_info and isinstance(record.exc_info[1], client_errors))
