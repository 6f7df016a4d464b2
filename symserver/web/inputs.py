"""Runs the parsers of users' traces in workers, which turn back to the server for symbols."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from aiohttp import web

from indexer.base.errors import StoreError, os_cause
from indexer.store.scratch import scratch_directory
from symserver.symbolize.questions import answer_question, answer_request
from symserver.web.context import SERVICE
from symserver.wire.errors import RequestError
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
            return await answer_request(service, question)
        return await answer_question(service, question)

    timeout = service.store.storage.limits.decode_timeout
    return await service.input_pool.run(job, *arguments, timeout=timeout, on_question=answer)


@contextlib.asynccontextmanager
async def spooled_body(request: web.Request, limit: int, setting: str) -> AsyncIterator[Path]:
    """The body as a file, in a directory where the caller may put others."""
    too_large = RequestError(f"the body is larger than {setting}, {limit} bytes", "too_large")
    if (request.content_length or 0) > limit:
        raise too_large
    with contextlib.ExitStack() as stack:
        try:
            scratch = request.app[SERVICE].store.storage.scratch
            path = stack.enter_context(scratch_directory(scratch)) / "body"
            with path.open("wb") as file:
                async for chunk in request.content.iter_any():
                    if file.tell() + len(chunk) > limit:
                        raise too_large
                    file.write(chunk)
        except web.RequestPayloadError as error:
            raise RequestError("the body does not match its Content-Encoding or length") from error
        except ConnectionError:
            raise
        except OSError as error:
            raise StoreError(f"cannot write to the store: {os_cause(error)}") from error
        yield path
