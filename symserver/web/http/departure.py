"""Notices that a client has gone, and stops the work that only it was waiting for.

A client that has closed its socket and one that has only finished sending look the same: both send
a FIN. aiohttp takes either for the end, and lets the handler run on. To tell them apart we send an
interim response, which the first answers with a reset and the second skips (RFC 9110, 15.2).
"""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from aiohttp import HttpVersion11, web

# Most answers take less time than this, so their clients never see the interim response.
_LOOK_INTERVAL = 0.1
_PROBE = b"HTTP/1.1 100 Continue\r\n\r\n"  # Python's http.client skips no other status
_TCP_CLOSE = b"\x07"  # the first field of Linux's struct tcp_info after a reset


class DepartureAwareHandler(web.RequestHandler):
    stoppable: asyncio.Task[Any] | None = None  # is cancelled when the connection is lost
    _has_probed = False

    def connection_lost(self, error: BaseException | None) -> None:
        super().connection_lost(error)
        if self.stoppable is not None:
            self.stoppable.cancel()

    def eof_received(self) -> bool:  # type: ignore[override]
        """Returns whether the connection stays open for an answer."""
        is_between_requests = self._waiter is not None and not self._waiter.done()
        if is_between_requests or self.transport is None:
            return False
        if self.transport.get_extra_info("ssl_object"):  # asyncio's TLS cannot stay half open
            return False
        self.close()  # this takes effect once the answer has been sent
        self._loop.call_later(_LOOK_INTERVAL, self._look_at_client)
        return True

    def _look_at_client(self) -> None:
        transport, request = self.transport, self._current_request
        if transport is None or transport.is_closing():
            return
        if not self._request_in_progress or (request and not request.content.is_eof()):
            transport.close()  # the rest of the request will never come
            return
        if request is not None and self.stoppable is not None:
            connection = transport.get_extra_info("socket")
            is_reset = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == _TCP_CLOSE
            # HTTP/1.0 has no interim responses. Proxies speak it, and their FIN means "gone".
            if is_reset or request.version < HttpVersion11:
                transport.abort()
                return
            if not self._has_probed and not request.writer.output_size:
                self._has_probed = True
                transport.write(_PROBE)
        self._loop.call_later(_LOOK_INTERVAL, self._look_at_client)


@contextlib.contextmanager
def stopped_if_client_goes(request: web.Request) -> Iterator[None]:
    """Cancels the block if the client goes, and then raises ConnectionResetError.

    It is only for work that changes nothing. Uploads and deletions always run to their end.
    """
    handler, task = request.protocol, asyncio.current_task()
    assert isinstance(handler, DepartureAwareHandler) and task is not None
    if handler.transport is None:
        raise ConnectionResetError
    handler.stoppable = task
    try:
        yield
    except asyncio.CancelledError:
        if handler.transport is None and not task.uncancel():
            raise ConnectionResetError from None
        raise
    finally:
        handler.stoppable = None
