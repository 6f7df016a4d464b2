"""`POST /backtrace`."""

from pathlib import Path

from aiohttp import web

from indexer.base.errors import LimitError, MalformedError
from symserver.cores.file import is_read_in_place
from symserver.cores.requests import BacktraceJob, backtrace_in_worker
from symserver.process.choices import parse_given_builds
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.admission import ADMISSION, admitted
from symserver.web.http.request_bodies import continue_later, spooled_body
from symserver.web.inputs import run_on_input, summary_headers
from symserver.wire.crashes.backtraces import BacktraceOptions
from symserver.wire.decoding import decode_options
from symserver.wire.errors import RequestError

routes = web.RouteTableDef()

_JSON = "application/json"


@routes.post("/backtrace", expect_handler=continue_later)
async def backtrace(request: web.Request) -> web.Response:
    modules = request.query.getall("module", [])
    options = decode_options({**request.query, "module": modules}, BacktraceOptions)
    job = BacktraceJob(
        given=parse_given_builds(options.module, "module"),
        variables=options.variables,
        wants_json=options.details or _JSON in request.headers.get("Accept", "").lower(),
        wants_details=options.details,
        limits=request.app[SERVICE].options.limits,
        max_upload_size=request.app[OPTIONS].max_upload_size,
    )
    request.app[ADMISSION].check_room()
    async with spooled_body(request) as body:
        with admitted(request):
            size = _size_of_job(body, job.max_upload_size)
            try:
                answer, summary = await run_on_input(
                    request, backtrace_in_worker, body, job, size=size
                )
            except MalformedError as error:
                raise RequestError(f"the body: {error}") from None
            except LimitError as error:
                raise RequestError(f"the body: {error}", "too_large") from None
    media_type = _JSON if job.wants_json else "text/plain; charset=utf-8"
    return web.Response(
        body=answer, headers={"Content-Type": media_type} | summary_headers(summary)
    )


def _size_of_job(body: Path, largest: int) -> int:
    """A few compressed kilobytes may be a long job, which must not hold up the short ones."""
    with body.open("rb") as file:
        return body.stat().st_size if is_read_in_place(file) else largest
