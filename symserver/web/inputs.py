"""Runs the parsers of users' traces in workers, which turn back to the server for symbols."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from aiohttp import web

from symserver.symbolize.questions import answer_question, answer_request
from symserver.web.context import SERVICE
from symserver.web.http.request_size import check_decoded
from symserver.wire.questions import Question
from symserver.wire.request import Request

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


async def run_on_input(
    request: web.Request, job: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """`job` gets its symbols from a `traces.in_worker.ParentSymbolizer`."""
    service = request.app[SERVICE]

    async def answer(question: Request | Question) -> bytes | None:
        if isinstance(question, Request):
            check_decoded(question, service.options.limits.max_addresses)
            return await answer_request(service, question)
        return await answer_question(service, question)

    timeout = service.store.storage.limits.decode_timeout
    return await service.input_pool.run(job, *arguments, timeout=timeout, on_question=answer)
