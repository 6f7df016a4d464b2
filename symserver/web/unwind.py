"""`POST /unwind`."""

from aiohttp import web

from symserver.traces.core_request import unwind_in_worker
from symserver.web.bodies import read_body
from symserver.web.context import SERVICE
from symserver.web.inputs import run_on_input
from symserver.web.symbolize import admitted

routes = web.RouteTableDef()


@routes.post("/unwind")
async def unwind(request: web.Request) -> web.Response:
    limits = request.app[SERVICE].store.storage.limits
    with admitted(request):
        body = await read_body(request, limits.max_request_size, "max_request_size")
        answer = await run_on_input(request, unwind_in_worker, body, limits.max_addresses)
        return web.Response(body=answer, content_type="application/json")
