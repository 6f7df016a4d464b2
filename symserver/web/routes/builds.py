"""`GET /builds?file=PATH` and `GET /buildid/ID/cfi`."""

from aiohttp import web

from symserver.symbolize.questions import answer_question
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.bodies import coding_for, compress
from symserver.wire.errors import RequestError
from symserver.wire.questions import Question

routes = web.RouteTableDef()


@routes.get("/builds")
async def builds(request: web.Request) -> web.Response:
    if not (file := request.query.get("file")):
        raise RequestError("file: give a path or a file's name, as in ?file=/usr/bin/ls")
    with admitted(request):
        answer = await answer_question(request.app[SERVICE], Question("named", file))
    return web.Response(body=answer, content_type="application/json")


@routes.get("/buildid/{id}/cfi")
async def cfi(request: web.Request) -> web.Response:
    build_id = build_id_of(request)
    with admitted(request):
        answer = await answer_question(request.app[SERVICE], Question("cfi", build_id))
    if answer is None:
        raise RequestError(f"no file with build-id {build_id} is stored", "missing")
    headers = {"Content-Type": "application/octet-stream", "Vary": "Accept-Encoding"}
    if coding := coding_for(request):
        headers["Content-Encoding"] = coding
        answer = await compress(answer, coding)
    return web.Response(body=answer, headers=headers)
