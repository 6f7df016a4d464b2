"""Routes about the server and what it holds."""

from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from indexer.base.errors import Error, os_cause
from symserver.artifacts.holdings import describe
from symserver.options import WebOptions
from symserver.web.context import OPTIONS, SERVICE, build_id_of
from symserver.web.errors import json_response
from symserver.wire.errors import RequestError

routes = web.RouteTableDef()

BANNER = f"symserver {version('symserver')} (debuginfod)\n"
HOME_PAGE = web.AppKey[bytes | None]("home_page")

_URL_SAFE = "".join(map(chr, range(0x21, 0x7F)))


def read_home_page(options: WebOptions) -> bytes | None:
    try:
        return Path(options.home_html).read_bytes() if options.home_html else None
    except OSError as error:
        raise Error(f"cannot read the home page {options.home_html}: {os_cause(error)}") from None


@routes.get("/")
async def banner(request: web.Request) -> web.Response:
    if url := request.app[OPTIONS].home_redirect:
        location = quote(url, safe=_URL_SAFE, errors="surrogateescape")
        return web.Response(status=302, headers={"Location": location})
    if (page := request.app[HOME_PAGE]) is not None:
        return web.Response(body=page, content_type="text/html")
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
