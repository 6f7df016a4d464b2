"""`POST /unwind`."""

from aiohttp import web

from symserver.unwind.requests import unwind_in_worker
from symserver.web.context import SERVICE
from symserver.web.http.request_bodies import admitted_body, continue_later
from symserver.web.inputs import run_on_input

routes = web.RouteTableDef()


@routes.post("/unwind", expect_handler=continue_later)
async def unwind(request: web.Request) -> web.Response:
    limits = request.app[SERVICE].store.storage.limits
    async with admitted_body(request) as body:
        answer = await run_on_input(
            request, unwind_in_worker, body, limits.max_addresses, size=len(body)
        )
        return web.Response(body=answer, content_type="application/json")
