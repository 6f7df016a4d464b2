"""`POST /trace`."""

from aiohttp import web

from indexer.packages.compression import find_compression
from indexer.packages.stream import HEAD_SIZE
from symserver.text.requests import from_json, from_text, rewrite_in_worker
from symserver.web.context import SERVICE
from symserver.web.http.request_bodies import admitted_body, continue_later
from symserver.web.inputs import run_on_input, summary_headers
from symserver.wire.crashes.traces import TraceOptions
from symserver.wire.decoding import decode_options

routes = web.RouteTableDef()

_JSON = "application/json"


@routes.post("/trace", expect_handler=continue_later)
async def trace(request: web.Request) -> web.Response:
    options = decode_options(request.query, TraceOptions)
    wants_json = options.resolve and _JSON in request.headers.get("Accept", "").lower()
    decode = from_json if request.content_type == _JSON else from_text
    limits = request.app[SERVICE].options.limits
    async with admitted_body(request) as body:
        # A few compressed kilobytes may be a long job, which must not hold up the short ones.
        size = limits.max_request_size if find_compression(body[:HEAD_SIZE]) else len(body)
        answer, summary = await run_on_input(
            request, rewrite_in_worker, decode, body, options, wants_json, limits, size=size
        )
    if wants_json:
        return web.Response(body=answer, content_type=_JSON)
    headers = summary_headers(summary)
    return web.Response(body=answer, content_type="text/plain", charset="utf-8", headers=headers)
