"""`/buildid/ID/units` and `/buildid/ID/gsym`."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

import msgspec
from aiohttp import web

from indexer.tables.exports.export import Export
from symserver.symbolize.exports import ExportedBuild, explain
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.bodies import coding_for, compress
from symserver.web.http.departure import stopped_if_client_goes
from symserver.web.http.errors import error_response
from symserver.web.http.negotiation import precondition_status
from symserver.web.http.request_bodies import admitted_body, continue_later
from symserver.web.http.request_size import check_undecoded
from symserver.web.routes.symbolize import MODULE_PARAMETERS, request_from_query
from symserver.wire.build_id import parse_build_id
from symserver.wire.decoding import decode_body
from symserver.wire.errors import RequestError
from symserver.wire.exports import HINT_HEADER, REASONS_HEADER
from symserver.wire.request import Module, SliceRequest

routes = web.RouteTableDef()

_CHUNK_SIZE = 1 << 20
# Clients and proxies refuse a header of more than a few kilobytes.
_LONGEST_HINT = 400
_SLICE_PARAMETERS = {"address", *MODULE_PARAMETERS}


@routes.get("/buildid/{id}/units")
async def slice_by_query(request: web.Request) -> web.StreamResponse:
    _check_parameters(request, _SLICE_PARAMETERS)
    with admitted(request):
        return await _send_slice(request, request_from_query(request).modules[0])


@routes.post("/buildid/{id}/units", expect_handler=continue_later)
async def slice_by_body(request: web.Request) -> web.StreamResponse:
    _check_parameters(request, set())
    async with admitted_body(request) as body:
        check_undecoded(body, request.app[SERVICE].options.limits.max_addresses)
        return await _send_slice(request, _decode_module(body, build_id_of(request)))


@routes.get("/buildid/{id}/gsym")
async def gsym(request: web.Request) -> web.StreamResponse:
    _check_parameters(request, {"demangle"})
    try:
        demangle = msgspec.convert(request.query.get("demangle", True), bool, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise RequestError("demangle: give true or false") from None
    exporter = request.app[SERVICE].exporter
    build_id = build_id_of(request)
    with admitted(request):
        found = await exporter.find(build_id)
        return await _send(
            request, found, lambda: exporter.gsym(found.manifest, build_id, demangle)
        )


def _check_parameters(request: web.Request, known: set[str]) -> None:
    if unknown := sorted(set(request.query) - known):
        raise RequestError(f"{unknown[0][:80]!r}: not a parameter of this route")


def _decode_module(body: bytes, build_id: str) -> Module:
    module = decode_body(body, SliceRequest)
    module.build_id = module.build_id or build_id
    if parse_build_id(module.build_id, "build_id") != build_id:
        raise RequestError("build_id: the body names another build than the path")
    return module


async def _send_slice(request: web.Request, module: Module) -> web.StreamResponse:
    exporter = request.app[SERVICE].exporter
    query = exporter.plan(module)
    found = await exporter.find(query.build_id, module)
    return await _send(request, found, lambda: exporter.slice(found.manifest, query))


async def _send(
    request: web.Request, found: ExportedBuild, make: Callable[[], Awaitable[Export]]
) -> web.StreamResponse:
    manifest = found.manifest
    etag = f'"{manifest.revision}"'
    coding = coding_for(request)
    # A strong ETag promises identical bytes, so a compressed answer gets a weak one.
    headers = {
        "ETag": f"W/{etag}" if coding else etag,
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
    }
    status = precondition_status(request.headers, etag, None)
    if status == 304 and request.method != "POST":
        return web.Response(status=304, headers=headers)
    if status:
        return error_response(412, "precondition_failed", f"the revision is {manifest.revision}")
    with stopped_if_client_goes(request):
        data, details = await make()
    headers["Content-Type"] = "application/octet-stream"
    reasons, hint = explain(details, found.fetch_failure)
    if found.fetch_failure or "too_large" in reasons:
        # The next answer may be fuller without a new revision, so no request ever matches this tag.
        headers["ETag"] = f'W/"{manifest.revision}-partial"'
    if hint:
        headers[REASONS_HEADER] = ", ".join(reasons)
        headers[HINT_HEADER] = quote(hint[:_LONGEST_HINT], safe=" ,:()/'")
    if coding:
        headers["Content-Encoding"] = coding
        data = await compress(data, coding)
    response = web.StreamResponse(headers=headers)
    response.content_length = len(data)
    await response.prepare(request)
    if request.method != "HEAD":
        for start in range(0, len(data), _CHUNK_SIZE):
            await response.write(data[start : start + _CHUNK_SIZE])
    await response.write_eof()
    return response
