"""Turns every error into a JSON answer with a code and a message."""

import logging

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from indexer.base.errors import Error, LimitError, MalformedError, UpstreamError
from indexer.base.workers.requesters import begin_request
from symserver.artifacts.decoding import CODINGS
from symserver.web.http.idle import IDLE_WATCH
from symserver.web.http.otlp_status import restate_as_status
from symserver.web.http.skippable import skippable
from symserver.wire.errors import ErrorBody, ErrorDetail, RequestError
from symserver.wire.otlp import PROFILES_PATH

_STATUS_BY_CODE = {
    "unauthorized": 401,
    "forbidden": 403,
    "missing": 404,
    "timeout": 408,
    "too_large": 413,
    "bad_encoding": 415,
    "overloaded": 503,
}

log = logging.getLogger(__name__)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(value), status=status, content_type="application/json"
    )


def error_response(status: int, code: str, message: str) -> web.Response:
    message = message.encode(errors="backslashreplace").decode()  # a path need not be UTF-8
    response = json_response(ErrorBody(ErrorDetail(code, message, retryable=status == 503)), status)
    if status == 503:
        response.headers["Retry-After"] = "1"
    if status == 415:
        response.headers["Accept-Encoding"] = ", ".join(CODINGS)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


@skippable  # the fast path tells the idle watch itself, and hands errors over to aiohttp
@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    # The workers' queues and the idle watch are told here, since a middleware for each would slow
    # every request.
    begin_request()
    busy, transport = request.app[IDLE_WATCH].busy, request.transport
    busy.add(transport)
    try:
        response = await _answer(request, handler)
    finally:
        busy.discard(transport)
    if response.status >= 400 and request.path == PROFILES_PATH:
        restate_as_status(request, response)
    if not request.content.is_eof():  # a next request could not be told from the unread body
        response.force_close()
    return response


async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestError as error:
        return error_response(_STATUS_BY_CODE.get(error.code, 400), error.code, str(error))
    except web.HTTPError as error:
        code = error.reason.lower().replace(" ", "_")
        response = error_response(error.status, code, f"{request.method}: {error.reason}")
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:  # the client has gone
        return web.Response(status=499)
    except Error as error:
        log.error("%s %s: %s", request.method, request.rel_url.raw_path, error)
        if request.writer.output_size and request.transport is not None:
            request.transport.abort()  # the status has gone, so only a cut body can show the error
        if isinstance(error, MalformedError):
            return error_response(422, "malformed", str(error))
        if isinstance(error, UpstreamError):
            return error_response(503, "upstream_failed", str(error))
        if isinstance(error, LimitError):
            return error_response(413, "too_large", str(error))
        return error_response(503, "unavailable", str(error))
