"""Notes where a request has been, for X-Forwarded-For and the guard against loops."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from symserver.artifacts.forwarded import FORWARDED_FOR
from symserver.web.http.skippable import skippable

_ADDRESS = re.compile(r"[!-~]{1,64}")


@skippable  # the fast path never asks an upstream
@web.middleware
async def note_forwarding(request: web.Request, handler: Handler) -> web.StreamResponse:
    listed = ",".join(request.headers.getall("X-Forwarded-For", ())).replace(",", " ").split()
    # An entry that is not safe to repeat in a header is replaced, so that it still counts as a hop.
    hops = (
        hop if _ADDRESS.fullmatch(hop) else "unknown" for hop in (*listed, request.remote or "")
    )
    before = FORWARDED_FOR.set(tuple(hops))
    try:
        return await handler(request)
    finally:
        FORWARDED_FOR.reset(before)
