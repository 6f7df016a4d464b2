"""Counts each request once it is answered, and writes its line if there is a log."""

import contextlib
import functools
import json
import sys
import time

from aiohttp import web
from aiohttp.abc import AbstractAccessLogger

from symserver.web.context import OPTIONS
from symserver.web.http.skippable import skippable
from symserver.web.metrics.activity import ACTIVITY

_LONGEST_FIELD = 1024
_TEXT = "{time} {remote} {method} {path} {status} {bytes} {ms}ms {user_agent} {forwarded_for}\n"


def recorder_for(app: web.Application) -> type[AbstractAccessLogger]:
    """An access logger, which unlike a middleware also sees how long the body took to send."""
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
                _write(style, request, response.status, time, size)

    # The fast path counts its own answers, but writes no lines.
    return skippable(Recorder) if style == "off" else Recorder


def _route_name(route: web.AbstractRoute) -> str:
    """The path's last fixed word, such as `debuginfo`, so that clients cannot invent labels."""
    path = route.resource.canonical if route.resource else ""
    words = [part.partition("{")[0] for part in path.split("/")]
    return next(filter(None, reversed(words)), "/")


def _write(style: str, request: web.BaseRequest, status: int, seconds: float, size: int) -> None:
    # The query and Referer are left out, since a careless client may put a token there.
    from_client = {
        "path": request.rel_url.raw_path[:_LONGEST_FIELD],
        "user_agent": request.headers.get("User-Agent", "")[:_LONGEST_FIELD],
        "forwarded_for": request.headers.get("X-Forwarded-For", "")[:_LONGEST_FIELD],
    }
    known = {
        "time": _timestamp(int(time.time())),
        "remote": request.remote or "-",
        "method": request.method,
        "status": status,
        "bytes": size,
        "ms": round(seconds * 1000, 3),
    }
    # Both styles write the client's text as JSON strings, which hold only printable ASCII.
    if style == "json":
        line = json.dumps(known | from_client) + "\n"
    else:
        line = _TEXT.format(
            **known, **{name: json.dumps(text) for name, text in from_client.items()}
        )
    with contextlib.suppress(OSError):  # a full disk must not stop the answers
        sys.stderr.write(line)


@functools.lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(second))
