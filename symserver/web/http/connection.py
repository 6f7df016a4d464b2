"""aiohttp's protocol for one connection, as this server needs it."""

import asyncio
import functools
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from symserver.web.context import OPTIONS
from symserver.web.http.access_log import recorder_for
from symserver.web.http.errors import error_response


class _Handler(web.RequestHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status != 400 or not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        # aiohttp would quote the faulty line, which may hold a token, in its log and its answer.
        cause = f"the request is not valid HTTP/1.1 ({type(exc).__name__})"
        response = error_response(400, "invalid_request", cause)
        response.force_close()
        return response


def slow_path(app: web.Application, server: web.Server) -> Callable[[], asyncio.Protocol]:
    return functools.partial(
        _Handler,
        server,
        loop=asyncio.get_running_loop(),
        access_log_class=recorder_for(app),
        auto_decompress=False,  # see request_bodies.py
        keepalive_timeout=2 * app[OPTIONS].idle_timeout,  # so that IdleWatch comes first
    )
