"""Keeps clients waiting while a package is fetched, which can take many minutes.

libdebuginfod gives a silent server DEBUGINFOD_TIMEOUT, three times over. Interim responses do not
restart that clock, but a redirect does. It remembers an error status or a clean close as a miss for
ten minutes, whereas it remembers neither a reset nor too many redirects.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn, TypeVar
from urllib.parse import quote

from aiohttp import HttpVersion11, web
from aiohttp.typedefs import Handler

from indexer.base.tasks import SharedTasks
from indexer.repositories.model import RepositoryError
from symserver.web.context import SERVICE
from symserver.web.http.idle import reset_on_close
from symserver.web.http.skippable import skippable
from symserver.wire.notices import FETCH_LISTENER, NOTICE_HEADER

Value = TypeVar("Value")

_LIBDEBUGINFOD = "elfutils/"
# Other clients might save a redirect as the file, or gain nothing from it.
_REDIRECTED_AGENTS = (_LIBDEBUGINFOD, "symserver")
_PROXY_HEADERS = ("Via", "Forwarded", "X-Forwarded-For")
# The notice is repeated, since each one restarts the timeout of our own client.
_SECONDS_BETWEEN_NOTICES = 20
_SEARCHES = web.AppKey("searches", SharedTasks)

log = logging.getLogger(__name__)


def let_clients_wait(app: web.Application) -> None:
    async def stop_searches(app: web.Application) -> None:
        """It cannot be left to aiohttp, which would close their connections cleanly."""
        await app[_SEARCHES].close()

    app[_SEARCHES] = SharedTasks()
    app.on_shutdown.append(stop_searches)
    app.middlewares.append(_announce_fetches)


async def with_client_waiting(
    request: web.Request, find: Callable[[], Coroutine[Any, Any, Value]]
) -> Value:
    """Returns what `find` does, unless it must first raise a redirect to the same file."""
    agent = request.headers.get("User-Agent", "") if _SEARCHES in request.app else ""
    if not agent.startswith(_REDIRECTED_AGENTS):
        return await find()
    try:
        return await _find_or_redirect(request, find)
    except RepositoryError as error:
        if not agent.startswith(_LIBDEBUGINFOD):
            raise
        log.error("%s %s: %s", request.method, request.rel_url.raw_path, error)
        _reset(request)


async def _find_or_redirect(
    request: web.Request, find: Callable[[], Coroutine[Any, Any, Value]]
) -> Value:
    # The search goes on after the redirect, so that none of its work is lost.
    task = request.app[_SEARCHES].start(find())
    interval = request.app[SERVICE].options.mirroring.redirect_interval
    await asyncio.wait([task], timeout=interval or None)
    if task.cancelled():  # the server is stopping, and the next attempt may reach another
        _reset(request)
    if task.done():
        return task.result()
    # With only a query, the location is right whatever prefix a proxy has taken off the path.
    redirect = web.HTTPTemporaryRedirect("?waiting", headers={"Cache-Control": "no-store"})
    redirect.force_close()  # a kept connection could be closed cleanly just as it is used again
    raise redirect


def _reset(request: web.Request) -> NoReturn:
    if request.transport is not None:
        reset_on_close(request.transport.get_extra_info("socket"))
        request.transport.abort()
    raise ConnectionResetError


@skippable  # the fast path never waits for a package
@web.middleware
async def _announce_fetches(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Names each awaited package in an interim response, if the client asks for that. Some proxies
    would take it for the final one, so a request that has passed a proxy gets none."""
    headers = request.headers
    is_direct = request.version >= HttpVersion11 and not any(map(headers.get, _PROXY_HEADERS))
    if NOTICE_HEADER not in headers or not is_direct:
        return await handler(request)
    announced: set[str] = set()
    is_over = False

    def announce(notice: str) -> None:
        if notice not in announced:
            announced.add(notice)
            repeat(notice)

    def repeat(notice: str) -> None:
        transport = request.transport
        if transport and not (is_over or request.writer.output_size):
            header = f"{NOTICE_HEADER}: {quote(notice[:1000], ' :/()+', errors='replace')}"
            transport.write(f"HTTP/1.1 100 Continue\r\n{header}\r\n\r\n".encode())
            asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_NOTICES, repeat, notice)

    token = FETCH_LISTENER.set(announce)
    try:
        return await handler(request)
    finally:
        is_over = True  # tasks that the request has started may outlive it
        FETCH_LISTENER.reset(token)
