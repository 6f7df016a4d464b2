"""The routes that commands use to find a report's builds, to unwind, and to read variables."""

import msgspec
from aiohttp import web

from indexer.elf.content_id import is_content_id
from symserver.symbolize import candidates, layouts, questions
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.bodies import coding_for, compress
from symserver.web.http.errors import json_response
from symserver.web.http.request_bodies import admitted_question, continue_later
from symserver.wire.crashes.blocks import BlocksRequest, BlocksResponse
from symserver.wire.crashes.layouts import LayoutRequest, LayoutResponse
from symserver.wire.crashes.probes import BiasRequest, BiasResponse, CheckRequest, CheckResponse
from symserver.wire.errors import RequestError, not_stored
from symserver.wire.inventory.named_builds import NamedBuilds
from symserver.wire.inventory.offers import ReleaseRequest

routes = web.RouteTableDef()


@routes.get("/builds")
async def builds(request: web.Request) -> web.Response:
    if not (file := request.query.get("file")):
        raise RequestError("file: give a path or a file's name, as in ?file=/usr/bin/ls")
    if (content_ids := request.query.get("content_ids", "false")) not in ("true", "false"):
        raise RequestError("content_ids: give true or false")
    with admitted(request):
        found = await questions.builds_named(request.app[SERVICE], file)
    # A client of the first release would refuse a content id, so they are listed only on request.
    if content_ids == "false":
        found = [build for build in found if not is_content_id(build.build_id)]
    return json_response(NamedBuilds(found))


@routes.post("/builds/releases", expect_handler=continue_later)
async def releases(request: web.Request) -> web.Response:
    async with admitted_question(request, ReleaseRequest) as asked:
        return json_response(await questions.find_release(request.app[SERVICE], asked))


@routes.post("/builds/check", expect_handler=continue_later)
async def check(request: web.Request) -> web.Response:
    async with admitted_question(request, CheckRequest) as asked:
        asked.check_size()
        found = await candidates.check_builds(request.app[SERVICE], asked)
        return json_response(CheckResponse(found))


@routes.post("/builds/biases", expect_handler=continue_later)
async def biases(request: web.Request) -> web.Response:
    async with admitted_question(request, BiasRequest) as asked:
        found = await candidates.find_biases(request.app[SERVICE], asked)
        return json_response(BiasResponse(found))


@routes.post("/builds/blocks", expect_handler=continue_later)
async def blocks(request: web.Request) -> web.Response:
    async with admitted_question(request, BlocksRequest) as asked:
        found = await questions.loaded_blocks(request.app[SERVICE], asked)
        return json_response(BlocksResponse(found))


@routes.post("/layouts", expect_handler=continue_later)
async def frame_layouts(request: web.Request) -> web.Response:
    async with admitted_question(request, LayoutRequest) as asked:
        asked.check_size()
        found = await layouts.frame_layouts(request.app[SERVICE], asked)
        answer = msgspec.json.encode(LayoutResponse(found))
        return await _compressed(request, answer, "application/json")


@routes.get("/buildid/{id}/cfi")
async def cfi(request: web.Request) -> web.Response:
    build_id = build_id_of(request)
    ask = questions.cfi_without_tables if "segments_only" in request.query else questions.cfi
    with admitted(request):
        answer = await ask(request.app[SERVICE], build_id)
    if answer is None:
        raise not_stored(build_id)
    return await _compressed(request, answer, "application/octet-stream")


async def _compressed(request: web.Request, answer: bytes, content_type: str) -> web.Response:
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
    if coding := coding_for(request):
        headers["Content-Encoding"] = coding
        answer = await compress(answer, coding)
    return web.Response(body=answer, headers=headers)
