"""Lets pages of other sites read the answers. Writing stays closed to them."""

from collections.abc import MutableMapping

from aiohttp import web
from aiohttp.typedefs import Handler

from symserver.web.http.skippable import HeaderRule, skippable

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


@skippable  # it lets every GET pass
@web.middleware
async def _answer_preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "OPTIONS":
        return web.Response(headers=_PREFLIGHT)
    return await handler(request)


@HeaderRule
def _add_headers(headers: MutableMapping[str, str]) -> None:
    # Errors get these too, or a script could not tell a miss from a network failure.
    headers["Access-Control-Allow-Origin"] = "*"
    headers["Access-Control-Expose-Headers"] = "*"
