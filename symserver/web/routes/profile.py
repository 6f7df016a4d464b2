"""`POST /profile`."""

import msgspec
from aiohttp import web

from indexer.base.errors import MalformedError
from symserver.process.choices import parse_given_builds
from symserver.profiles.convert import Format, Options
from symserver.profiles.model import ChoiceError
from symserver.profiles.requests import ProfileJob, convert_in_worker
from symserver.web.context import SERVICE
from symserver.web.http.admission import ADMISSION, admitted
from symserver.web.http.request_bodies import continue_later, spooled_body
from symserver.web.inputs import run_on_input, summary_headers
from symserver.wire.decoding import decode_options
from symserver.wire.errors import RequestError
from symserver.wire.profiles import Weight

routes = web.RouteTableDef()

_MEDIA_TYPES: dict[Format, str] = {
    "top": "text/plain; charset=utf-8",
    "folded": "text/plain; charset=utf-8",
    "svg": "image/svg+xml",
    "pprof": "application/octet-stream",
}


class ProfileQuery(msgspec.Struct, forbid_unknown_fields=True):
    format: Format = "top"
    event: str = ""
    show_modules: bool = False
    module: list[str] = []
    weight: Weight | None = None
    base_event: str = ""
    base_module: list[str] = []
    details: bool = False


@routes.post("/profile", expect_handler=continue_later)
async def profile(request: web.Request) -> web.Response:
    lists = {name: request.query.getall(name, []) for name in ("module", "base_module")}
    query = decode_options({**request.query, **lists}, ProfileQuery)
    if query.details and query.format == "pprof":
        raise RequestError("details: the JSON holds the output as text, so it cannot hold pprof")
    options = Options(
        query.format,
        query.event or None,
        query.show_modules,
        max_file_size=request.app[SERVICE].options.limits.max_file_size,
        weight=query.weight,
    )
    job = ProfileJob(
        options,
        parse_given_builds(query.module, "module"),
        parse_given_builds(query.base_module, "base_module"),
        query.base_event or None,
        request.headers.get("Content-Type", ""),
        query.details,
    )
    request.app[ADMISSION].check_room()
    async with spooled_body(request) as body:
        with admitted(request):
            try:
                output, summary = await run_on_input(
                    request, convert_in_worker, body, job, size=body.stat().st_size
                )
            except (MalformedError, ChoiceError) as error:
                raise RequestError(f"the body: {error}") from None
    media_type = "application/json" if query.details else _MEDIA_TYPES[query.format]
    headers = {"Content-Type": media_type} | summary_headers(summary)
    return web.Response(body=output, headers=headers)
