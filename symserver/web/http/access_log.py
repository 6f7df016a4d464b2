"""Counts each request once it is answered, and writes its line if there is a log."""

import functools
import sys
import time
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

from aiohttp import web
from aiohttp.abc import AbstractAccessLogger

from symserver.web.context import OPTIONS
from symserver.web.metrics.activity import ACTIVITY

_LONGEST_FIELD = 1024


class Client(NamedTuple):
    """What the log says about who asked."""

    address: str | None
    user_agent: str
    forwarded_for: str


def recorder_for(app: web.Application) -> type[AbstractAccessLogger]:
    """An access logger, which unlike a middleware also sees how long the body took to send.

    The fast path counts its own answers, and calls `write_line` itself.
    """
    note_response, style = app[ACTIVITY].note_response, app[OPTIONS].access_log
    names = {route: _route_name(route) for route in app.router.routes()}

    class Recorder(AbstractAccessLogger):
        def log(self, request: web.BaseRequest, response: web.StreamResponse, time: float) -> None:
            try:
                name = names.get(request.match_info.route, "other")  # type: ignore[attr-defined]
            except (AssertionError, AttributeError):  # it was not HTTP, and so was never routed
                name = "other"
            # aiohttp does not count what goes through sendfile.
            size = 0 if request.method == "HEAD" else response.content_length
            size = response.body_length if size is None else size
            note_response(name, response.status, time, size)
            if style != "off":
                header = request.headers.get
                client = Client(
                    request.remote, header("User-Agent", ""), header("X-Forwarded-For", "")
                )
                # The query and Referer are left out, since a careless client may put a token there.
                path = request.rel_url.raw_path
                write_line(style, client, request.method, path, response.status, size, time)

    return Recorder


def _route_name(route: web.AbstractRoute) -> str:
    """The path's last fixed word, such as `debuginfo`, so that clients cannot invent labels."""
    path = route.resource.canonical if route.resource else ""
    words = [part.partition("{")[0] for part in path.split("/")]
    return next(filter(None, reversed(words)), "/")


def write_line(
    style: str, client: Client, method: str, path: str, status: int, size: int, seconds: float
) -> None:
    """Writes at once and in one piece, so no line is lost in a crash or mixed with another."""
    now, remote, ms = _timestamp(int(time.time())), client.address or "-", f"{seconds * 1000:.3f}"
    path, agent, chain = _quoted(path), _quoted(client.user_agent), _quoted(client.forwarded_for)
    if style == "json":
        line = (
            f'{{"time": "{now}", "remote": {_quoted(remote)}, "method": {_quoted(method)}, '
            f'"status": {status:d}, "bytes": {size}, "ms": {ms}, '
            f'"path": {path}, "user_agent": {agent}, "forwarded_for": {chain}}}\n'
        )
    else:
        line = f"{now} {remote} {method} {path} {status} {size} {ms}ms {agent} {chain}\n"
    try:
        sys.stderr.write(line)
    except OSError:  # a full disk must not stop the answers
        return


@functools.lru_cache(maxsize=256)
def _quoted(text: str) -> str:
    """Both styles write the client's text as JSON strings, which hold only printable ASCII."""
    return encode_basestring_ascii(text[:_LONGEST_FIELD])


@functools.lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(second))
