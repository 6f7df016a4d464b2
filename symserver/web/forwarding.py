"""Middleware."""

from aiohttp import web
from aiohttp.typedefs import Handler


@web.middleware
async def note_forwarding(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await handler(request)
