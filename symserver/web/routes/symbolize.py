"""`POST /symbolize` and `GET /buildid/ID/symbolize`."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Sequence

import msgspec
from aiohttp import web

from indexer.base.workers.allocation import keep_freed_memory
from symserver.symbolize.engine import encode_module, encode_response, run_all, stream_response
from symserver.symbolize.lookup import Lookup
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.bodies import send_chunks
from symserver.web.http.departure import stopped_if_client_goes
from symserver.web.http.negotiation import accepts, precondition_status
from symserver.web.http.request_bodies import admitted_body, continue_later
from symserver.web.http.request_size import check_decoded, check_undecoded
from symserver.wire.decoding import decode_body, decode_options
from symserver.wire.errors import RequestError
from symserver.wire.request import Module, Request
from symserver.wire.response import DETAILED_COMPACT, ModuleHeader
from symserver.wire.typed_symbols import symbol_in_query

routes = web.RouteTableDef()

_JSON = {"Content-Type": "application/json"}
_NDJSON = "application/x-ndjson"
MODULE_PARAMETERS = ("kind", "load_bias", "return_addresses")
# A body of this size has thousands of addresses, whose arrays take megabytes.
_LARGE_BODY = 128 * 1024

log = logging.getLogger(__name__)


@routes.post("/symbolize", expect_handler=continue_later)
async def symbolize(request: web.Request) -> web.StreamResponse:
    service = request.app[SERVICE]
    max_addresses = service.options.limits.max_addresses
    async with admitted_body(request) as body:
        if len(body) >= _LARGE_BODY:
            keep_freed_memory()
        check_undecoded(body, max_addresses)
        asked = decode_body(body, Request)
        check_decoded(asked, max_addresses)
        lookups = service.engine.plan(asked)
        accepted = request.headers.get("Accept", "")
        if accepts(accepted, _NDJSON):
            with stopped_if_client_goes(request):
                return await _stream(request, lookups, asked)
        with stopped_if_client_goes(request):
            await run_all(lookups)
        with_details = accepts(accepted, DETAILED_COMPACT)
        headers = {"Content-Type": DETAILED_COMPACT} if with_details else _JSON
        return await send_chunks(request, encode_response(lookups, asked, with_details), headers)


@routes.get("/buildid/{id}/symbolize")
async def symbolize_one(request: web.Request) -> web.StreamResponse:
    with admitted(request):
        asked = request_from_query(request)
        check_decoded(asked, request.app[SERVICE].options.limits.max_addresses)
        [lookup] = request.app[SERVICE].engine.plan(asked)
        with stopped_if_client_goes(request):
            await lookup.run()
        headers = dict(_JSON)
        header = lookup.header()
        chunks = []
        for chunk in encode_module(lookup, asked):
            chunks.append(chunk)
            await asyncio.sleep(0)
        if header.status == "found":
            headers |= {"ETag": _entity_tag(header, asked, chunks), "Cache-Control": "no-cache"}
            if status := precondition_status(request.headers, headers["ETag"], None):
                return web.Response(status=status, headers=headers)
        return await send_chunks(request, iter(chunks), headers)


def _entity_tag(header: ModuleHeader, asked: Request, chunks: Sequence[bytes]) -> str:
    """The revision, if the build's files alone decide the answer. Sources can arrive later, and
    a failure or a limit can pass, so the tag of such an answer also has a hash of its content."""
    # The first chunk is the header, whose `stats` differ with every request.
    results = b"".join(chunks[1:])
    if not (asked.source_lines or asked.variables or header.hint or b'"too_large"' in results):
        return f'"{header.revision}"'
    content = hashlib.sha256(msgspec.json.encode(header.hint) + results)
    return f'"{header.revision}-{content.hexdigest()[:16]}"'


def request_from_query(request: web.Request) -> Request:
    """Makes a request from `?address=A&address=B` and the options in the same query."""
    options = {name: value for name, value in request.query.items() if name != "address"}
    module: dict[str, object] = {
        name: options.pop(name) for name in MODULE_PARAMETERS if name in options
    }
    addresses = [symbol_in_query(text) or text for text in request.query.getall("address", [])]
    module |= {"build_id": build_id_of(request), "addresses": addresses}
    if not module["addresses"]:
        raise RequestError("address: give at least one, as in ?address=0x1234")
    if "modules" in options:
        raise RequestError("modules: not a parameter of this route")
    return decode_options({**options, "modules": [decode_options(module, Module)]}, Request)


async def _stream(
    request: web.Request, lookups: Sequence[Lookup], asked: Request
) -> web.StreamResponse:
    if asked.format != "full":
        raise RequestError(f"format: {_NDJSON} is for the full format only")
    # nginx would otherwise hold the lines back until its buffer fills.
    response = web.StreamResponse(headers={"Content-Type": _NDJSON, "X-Accel-Buffering": "no"})
    await response.prepare(request)
    try:
        async with contextlib.aclosing(stream_response(lookups, asked)) as chunks:
            async for chunk in chunks:
                await response.write(chunk)
                await asyncio.sleep(0)
    except ConnectionError:
        raise
    except Exception:
        log.exception("a stream of results failed")
        detail = {"code": "internal_error", "message": "the server's log has the cause"}
        await response.write(msgspec.json.encode({"type": "error", "error": detail}) + b"\n")
    await response.write_eof()
    return response
