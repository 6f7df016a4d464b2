"""The slow path: aiohttp's own protocol for one connection, set up for this server."""

import asyncio
import functools
from collections.abc import Callable

from aiohttp import web
from aiohttp.abc import AbstractAccessLogger
from aiohttp.http import HttpProcessingError

from symserver.web.http.errors import error_response
from symserver.web.http.moving import MovableHandler, Mover


class _Handler(MovableHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status != 400 or not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        # aiohttp would quote the bad line, which may hold a token, in its log and its answer.
        cause = f"the request is not valid HTTP/1.1 ({type(exc).__name__})"
        response = error_response(400, "invalid_request", cause)
        response.force_close()
        return response


def slow_path(
    server: web.Server, recorder: type[AbstractAccessLogger], idle_timeout: float, mover: Mover
) -> Callable[[], asyncio.Protocol]:
    return functools.partial(
        _Handler,
        server,
        mover=mover,
        loop=asyncio.get_running_loop(),
        access_log_class=recorder,
        auto_decompress=False,  # see request_bodies.py
        keepalive_timeout=2 * idle_timeout,  # so that IdleWatch closes an idle connection first
    )
