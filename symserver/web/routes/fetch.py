"""`POST /fetch`."""

from aiohttp import web

from symserver.symbolize.availability import fetch_builds
from symserver.web.context import SERVICE
from symserver.web.http.errors import json_response
from symserver.web.http.request_bodies import admitted_question, continue_later
from symserver.wire.inventory.fetching import FetchRequest, FetchResponse

routes = web.RouteTableDef()


@routes.post("/fetch", expect_handler=continue_later)
async def fetch(request: web.Request) -> web.Response:
    # If the client goes, the packages that are under way still arrive.
    async with admitted_question(request, FetchRequest) as asked:
        return json_response(FetchResponse(await fetch_builds(request.app[SERVICE], asked)))
