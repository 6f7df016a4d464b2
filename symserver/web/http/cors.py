"""Lets pages of other sites read the answers. Writing stays closed to them."""

from aiohttp import web
from aiohttp.typedefs import Handler

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, HEAD, POST, OPTIONS",
    # A wildcard does not cover Authorization.
    "Access-Control-Allow-Headers": "cache-control, authorization, content-type, *",
    "Access-Control-Max-Age": "86400",
}


def allow_other_origins(app: web.Application) -> None:
    # This goes before authorization, since a browser sends no token with a preflight.
    app.middlewares.insert(0, _answer_preflight)
    app.on_response_prepare.append(_add_headers)


@web.middleware
async def _answer_preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "OPTIONS":
        return web.Response(headers=_PREFLIGHT)
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    # Errors get these too, or a script could not tell a miss from a network failure.
    response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["Access-Control-Expose-Headers"] = "*"
