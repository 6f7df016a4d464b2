"""Routes about the server and what it holds."""

from importlib.metadata import version

from aiohttp import web

from symserver.artifacts.holdings import describe
from symserver.web.context import SERVICE, build_id_of
from symserver.web.errors import json_response
from symserver.wire.errors import RequestError

routes = web.RouteTableDef()

BANNER = f"symserver {version('symserver')} (debuginfod)\n"


@routes.get("/")
async def banner(request: web.Request) -> web.Response:
    return web.Response(text=BANNER)


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    await request.app[SERVICE].store.catalog.last_scan()  # any query shows that it answers
    return web.Response(text="ok\n")


@routes.get("/buildid/{id}")
async def holdings(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    build_id = build_id_of(request)
    build = await service.finder.find(build_id)
    if build is None:
        raise RequestError(f"no file with build-id {build_id} is stored", "missing")
    return json_response(await describe(service.store.catalog, build_id, build))
