"""Runs the parsers of traces, profiles and dumps in workers, and answers their questions."""

from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple
from urllib.parse import quote

from aiohttp import web

from symserver.symbolize import candidates, layouts, questions
from symserver.web.context import SERVICE
from symserver.web.http.departure import stopped_if_client_goes
from symserver.web.http.request_size import check_decoded
from symserver.wire.crashes.layouts import LayoutRequest
from symserver.wire.crashes.probes import BiasRequest, CheckRequest
from symserver.wire.exports import HINT_HEADER
from symserver.wire.request import Request

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_LONGEST_HINT = 3000  # after percent-encoding; nginx allows 4 kB for all headers together


async def run_on_input(
    request: web.Request, job: Callable[[*Arguments], Result], *arguments: *Arguments, size: int
) -> Result:
    """`job` gets its symbols from a `client.in_worker.ParentSymbolizer`. `size` is the body's."""
    service = request.app[SERVICE]

    async def answer(call: tuple[str, Any]) -> object:
        name, argument = call
        if isinstance(argument, Request):
            check_decoded(argument, service.options.limits.max_addresses)
        if isinstance(argument, LayoutRequest):
            return await layouts.frame_layouts(service, argument)
        module = candidates if isinstance(argument, CheckRequest | BiasRequest) else questions
        return await getattr(module, name)(service, argument)

    timeout = service.store.storage.limits.decode_timeout
    with stopped_if_client_goes(request):
        return await service.input_pool.run(
            job, *arguments, timeout=timeout, input_size=size, on_question=answer
        )


def summary_headers(summary: list[str]) -> dict[str, str]:
    """The headers of an answer that quotes a user's input, with the lines of its summary."""
    return {"X-Content-Type-Options": "nosniff", HINT_HEADER: _hint(summary)}


def _hint(summary: list[str]) -> str:
    hint = ""
    for place, line in enumerate(summary):
        encoded = quote("\n" * bool(place) + line, safe=" /:,()")
        if len(hint) + len(encoded) > _LONGEST_HINT:
            return f"{hint}%0Aand {len(summary) - place} more lines"
        hint += encoded
    return hint.strip()
