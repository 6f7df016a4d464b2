"""`POST /trace`."""

from collections.abc import Callable
from urllib.parse import quote

import msgspec
from aiohttp import web

from indexer.base.text import detect_encoding
from symserver.client.in_worker import ParentSymbolizer
from symserver.process.identification import BuildFinder, parse_given_builds
from symserver.text.rewriter import Rewriter, read_maps, split_lines
from symserver.web.http.request_bodies import admitted_body, continue_later
from symserver.web.inputs import run_on_input
from symserver.wire.decoding import decode_body, decode_options
from symserver.wire.exports import HINT_HEADER
from symserver.wire.traces import TraceOptions, TraceRequest

routes = web.RouteTableDef()

_JSON = "application/json"
_LONGEST_HINT = 1000  # proxies refuse answers with long headers


@routes.post("/trace", expect_handler=continue_later)
async def trace(request: web.Request) -> web.Response:
    wants_json = _JSON in request.headers.get("Accept", "").lower()
    options = decode_options(request.query, TraceOptions)
    decode = _from_json if request.content_type == _JSON else _from_text
    async with admitted_body(request) as body:
        answer, summary = await run_on_input(
            request, _rewrite, decode, body, options, wants_json, size=len(body)
        )
    if wants_json:
        return web.Response(body=answer, content_type=_JSON)
    hint = quote(summary[:_LONGEST_HINT], safe=" /:,()")
    headers = {HINT_HEADER: hint.strip(), "X-Content-Type-Options": "nosniff"}
    return web.Response(body=answer, content_type="text/plain", charset="utf-8", headers=headers)


def _from_json(body: bytes) -> TraceRequest:
    asked = decode_body(body, TraceRequest)
    asked.modules = parse_given_builds(asked.modules, "modules")
    return asked


def _from_text(body: bytes) -> TraceRequest:
    encoding = detect_encoding(body)
    if encoding.startswith("utf-8"):
        return TraceRequest(body.decode("utf-8", "surrogateescape"))
    return TraceRequest(body.decode(encoding, "replace"))


def _rewrite(
    decode: Callable[[bytes], TraceRequest], body: bytes, options: TraceOptions, wants_json: bool
) -> tuple[bytes, str]:
    """Runs in a worker, and returns the answer's body and the summary."""
    asked = decode(body)
    maps = read_maps(split_lines(asked.maps), "maps") if asked.maps.strip() else []
    symbolizer = ParentSymbolizer()
    finder = BuildFinder(symbolizer, asked.modules, may_open_files=False)
    rewriter = Rewriter(symbolizer, finder, maps, options)
    lines = split_lines(asked.text)
    if wants_json:
        return msgspec.json.encode(rewriter.as_json(lines)), ""
    text, _ = rewriter.rewrite(lines)
    return text.encode("utf-8", "surrogateescape"), "\n".join(rewriter.summary())
