"""Answers the commonest requests, misses and small files, before aiohttp sees them.

A debugger asks about every library that it loads, and aiohttp spends several times longer on such a
request than finding its answer takes. So each connection starts here. With the first request that
needs anything more, aiohttp gets the connection for good. Tokens, the access log and rules for
headers are applied here too, with the functions that aiohttp's side uses. If any other middleware
or response hook is not marked as `skippable`, aiohttp gets every connection at once.
"""

import asyncio
import contextlib
import functools
import re
import time
from email.utils import formatdate
from http import HTTPStatus
from typing import NamedTuple, cast

from aiohttp import web

from indexer.base.errors import Error
from indexer.base.lru import LruCache
from indexer.base.source import Bytes
from indexer.store.blobs.protocol import open_content
from indexer.store.catalog.origins import FileOrigin
from indexer.store.catalog.records import StoredFile
from indexer.store.manifest import Build
from symserver.artifacts.files import Artifact
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.access_log import recorder_for, write_line
from symserver.web.http.auth import admits, authorize_all, scopes_for
from symserver.web.http.connection import slow_path
from symserver.web.http.idle import IDLE_WATCH
from symserver.web.http.moving import MOVER
from symserver.web.http.plain_requests import REQUEST_LINE, PlainHeaders, read_headers
from symserver.web.http.skippable import SKIPPABLE, HeaderRule
from symserver.web.metrics.activity import ACTIVITY
from symserver.web.routes.downloads import SMALL, debuginfo, describe, executable

_BYTES_OF_ANSWERS = 16 << 20
_BYTES_PER_ENTRY = 1024  # roughly, for an answer's key and its place in the cache


class _EncodedAnswer(NamedTuple):
    status: int
    status_line: bytes
    after_date: bytes  # the other headers, and the body
    body_size: int


class FastPath:
    """Makes the protocol of each new connection, which may later hand it over to `server`."""

    def __init__(self, app: web.Application, server: web.Server) -> None:
        hooks = app.on_response_prepare
        self._header_rules = [hook for hook in hooks if isinstance(hook, HeaderRule)]
        done_here = (authorize_all, *self._header_rules)
        steps: list[object] = [*app.middlewares, *hooks]
        self.is_open = all(step in done_here or step in SKIPPABLE for step in steps)
        self._needs_token = authorize_all in steps
        self._scopes = {
            route.handler.__name__: scopes_for("GET", route.resource.canonical)
            for route in app.router.routes()
            if route.resource and route.handler in (debuginfo, executable)
        }
        self._log_style = app[OPTIONS].access_log
        self.service = app[SERVICE]
        self.mover = app[MOVER]
        self.slow = slow_path(server, recorder_for(app), app[OPTIONS].idle_timeout, self.mover)
        self.connections: set[_Connection] = set()
        self.idle_watch = app[IDLE_WATCH]
        self._activity = app[ACTIVITY]
        self._answers = LruCache[tuple[str, FileOrigin, bool], _EncodedAnswer](_BYTES_OF_ANSWERS)
        plain_text = {"Content-Type": "text/plain; charset=utf-8"}
        self._miss = self._encode(HTTPStatus.NOT_FOUND, plain_text, b"not found\n")

    def __call__(self) -> asyncio.Protocol:
        return _Connection(self)

    def close(self) -> None:
        for connection in list(self.connections):
            connection.hand_over(b"")  # so that aiohttp's shutdown takes care of it

    def respond(
        self, transport: asyncio.Transport, request: re.Match[str], headers: PlainHeaders
    ) -> bool:
        """Returns False if aiohttp must answer, as it must whenever a token is refused.

        Raises KeyError if the token or the build has yet to be looked up in the catalog.
        """
        started = time.monotonic()
        path, build_id, route = request.groups()
        if self._needs_token and not (
            headers.secret
            and admits(self.service.tokens.recall(headers.secret), self._scopes[route])
        ):
            return False
        if (answer := self._answer(build_id, route, headers.accepts_zstd)) is None:
            return False
        status, status_line, after_date, size = answer
        transport.write(b"%bDate: %b\r\n%b" % (status_line, _date(int(time.time())), after_date))
        seconds = time.monotonic() - started
        self._activity.note_response(route, status, seconds, size)
        if self._log_style != "off":
            write_line(self._log_style, headers.client, "GET", path, status, size, seconds)
        return True

    async def look_up(self, request: re.Match[str], headers: PlainHeaders) -> None:
        """Asks the catalog what `respond` could not recall. A refused client costs no search."""
        if self._needs_token:
            token = await self.service.tokens.find(headers.secret or "")
            if not admits(token, self._scopes[request["route"]]):
                return
        await self.service.finder.find_now(request["build_id"])

    def _answer(self, build_id: str, route: str, as_stored: bool) -> _EncodedAnswer | None:
        finder = self.service.finder
        build = finder.recall(build_id)
        file = None if build is None else getattr(build, route)
        if file is None:
            if finder.may_yet_find(build_id, build):
                return None
            finder.misses.note(build_id)
            return self._miss
        if build and finder.repositories.are_configured and not _has_companions(build):
            return None
        is_small = (file.stored_size if as_stored else file.size) <= SMALL
        if not is_small or self.service.store.storage.blobs.is_remote:
            return None
        return self._file(file, as_stored)

    def _file(self, file: StoredFile, as_stored: bool) -> _EncodedAnswer:
        key = file.digest, file.origin, as_stored
        if (answer := self._answers.get(key)) is None:
            with open_content(self.service.store.storage.blobs, file.digest) as content:
                content.check_stored()
                whole = content.reader if as_stored else content
                body = whole.read(0, whole.size)
            headers = describe(Artifact(file, 0, file.size), as_stored)
            answer = self._encode(HTTPStatus.OK, headers, body)
            self._answers.put(key, answer, len(answer.after_date) + _BYTES_PER_ENTRY)
        return answer

    def _encode(self, status: HTTPStatus, headers: dict[str, str], body: Bytes) -> _EncodedAnswer:
        # A rule gets aiohttp's own kind of mapping, in which names match in any case.
        edited = web.Response(headers=headers | {"Content-Length": str(len(body))}).headers
        for rule in self._header_rules:
            rule.edit(edited)
        lines = "".join(f"{name}: {value}\r\n" for name, value in edited.items())
        status_line = f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode()
        return _EncodedAnswer(status.value, status_line, f"{lines}\r\n".encode() + body, len(body))


class _Connection(asyncio.Protocol):
    def __init__(self, fast_path: FastPath) -> None:
        self._fast_path = fast_path
        self._is_writing_paused = False
        self._looking_up: asyncio.Task[None] | None = None
        # A client sends the same headers with each request, so they are read only once.
        self._header_text = ""
        self._headers: PlainHeaders | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._fast_path.connections.add(self)
        self._fast_path.idle_watch.add(self._transport)
        if not self._fast_path.is_open:
            self.hand_over(b"")

    def pause_writing(self) -> None:
        self._is_writing_paused = True

    def resume_writing(self) -> None:
        self._is_writing_paused = False

    def connection_lost(self, error: Exception | None) -> None:
        self._fast_path.connections.discard(self)

    def data_received(self, data: bytes, is_retry: bool = False) -> None:
        request = REQUEST_LINE.match(data.decode("latin-1"))
        headers = request and self._headers_of(request)
        if headers and not is_retry and self._fast_path.mover.note_request(self._transport):
            self.hand_over(data)  # the slow path passes it on to another process
            return
        # A client that has not read its last answer goes to aiohttp, which knows how to wait.
        if request and headers and not self._transport.get_write_buffer_size():
            try:
                if self._fast_path.respond(self._transport, request, headers):
                    return
            except KeyError:
                if not is_retry:
                    self._transport.pause_reading()
                    self._looking_up = asyncio.create_task(self._look_up(request, headers, data))
                    return
            except (Error, OSError):
                pass  # aiohttp will meet the same error, and report it
        self.hand_over(data)

    def _headers_of(self, request: re.Match[str]) -> PlainHeaders | None:
        if (text := request.string[request.end() :]) != self._header_text:
            peer = self._transport.get_extra_info("peername")
            self._header_text, self._headers = text, read_headers(text, peer and peer[0])
        return self._headers

    async def _look_up(self, request: re.Match[str], headers: PlainHeaders, data: bytes) -> None:
        self._fast_path.idle_watch.busy.add(self._transport)
        try:
            with contextlib.suppress(Error):
                await self._fast_path.look_up(request, headers)
        finally:
            self._fast_path.idle_watch.busy.discard(self._transport)
        if self in self._fast_path.connections:
            self._transport.resume_reading()
            self.data_received(data, is_retry=True)

    def hand_over(self, data: bytes) -> None:
        self._fast_path.connections.discard(self)
        protocol = self._fast_path.slow()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        if self._is_writing_paused:  # the transport will not tell the new protocol again
            protocol.pause_writing()
        if data:
            protocol.data_received(data)


def _has_companions(build: Build) -> bool:
    return all(build.manifest.companions.values())


@functools.lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
