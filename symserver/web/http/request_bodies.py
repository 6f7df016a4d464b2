"""Takes in a request's body, within its limit: into memory, or into a file.

aiohttp's own inflating is off. Depending on its version it inflates all that has arrived at once,
lacks zstd, and takes a gzip stream that was cut short for a whole one.
"""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import BinaryIO

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from indexer.base.errors import LimitError, MalformedError, store_write_error
from indexer.base.limits import LEAST_PROGRESS
from indexer.store.scratch import scratch_directory
from symserver.artifacts.decoding import CODINGS, BodyWriter
from symserver.artifacts.pace import paced
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.admission import ADMISSION
from symserver.web.http.departure import stopped_if_client_goes
from symserver.wire.decoding import Decoded, decode_body
from symserver.wire.errors import RequestError

_WRITE_SIZE = 1 << 20
_SMALL = 32 * 1024
# This is more than any question within its limits has, and little enough to decode at once.
_MOST_COMMAS = 500_000


async def continue_later(request: web.Request) -> None:
    """Every route with a body has this as its `expect_handler`. aiohttp's own would send
    "100 Continue" before the token and the size have been checked."""


@contextlib.asynccontextmanager
async def admitted_body(request: web.Request) -> AsyncIterator[bytes]:
    """The request counts as pending only once its body is here, so slow senders block nobody."""
    admission = request.app[ADMISSION]
    limit = request.app[SERVICE].options.limits.max_request_size
    if _has_arrived_plain(request, min(limit, _SMALL)):  # as most bodies have
        with admission.place():
            yield request.content.read_nowait()
        return
    admission.check_room()
    chunks = []
    held = 0
    try:
        with _as_request_errors(request), io.BytesIO() as buffer:
            writer = await _begin(request, buffer, limit, "max_request_size")
            async for chunk in paced(request.content, request.app[OPTIONS].idle_timeout):
                writer.check_size(held + len(chunk))
                admission.resize_body(held, held + len(chunk))
                held += len(chunk)
                chunks.append(chunk)
            body = b"".join(chunks)
            chunks.clear()
            if writer.is_encoded:
                async with admission.inflating:
                    await asyncio.to_thread(writer.write, body)
                writer.finish()
                admission.resize_body(held, writer.size)
                held, body = writer.size, buffer.getvalue()
        with admission.place():
            yield body
    finally:
        admission.resize_body(held, 0)


@contextlib.asynccontextmanager
async def admitted_question(request: web.Request, kind: type[Decoded]) -> AsyncIterator[Decoded]:
    """Admits the request and decodes its body. The block is cancelled if the client goes."""
    async with admitted_body(request) as body:
        if body.count(b",") > _MOST_COMMAS:
            raise RequestError(f"the request has more than {_MOST_COMMAS} items", "too_large")
        asked = decode_body(body, kind)
        with stopped_if_client_goes(request):
            yield asked


@contextlib.asynccontextmanager
async def spooled_body(request: web.Request) -> AsyncIterator[Path]:
    """The body as a file, in a directory where the caller may put others."""
    options = request.app[OPTIONS]
    try:
        with scratch_directory(request.app[SERVICE].store.storage.scratch) as directory:
            path = directory / "body"
            with _as_request_errors(request), path.open("wb") as file:
                writer = await _begin(request, file, options.max_upload_size, "max_upload_size")
                piece = bytearray()
                async for chunk in paced(request.content, options.idle_timeout):
                    piece += chunk
                    if len(piece) >= min(_WRITE_SIZE, options.max_upload_size):
                        await asyncio.to_thread(writer.write, bytes(piece))
                        piece.clear()
                await asyncio.to_thread(writer.write, bytes(piece))
                writer.finish()
            yield path
    except ConnectionError:
        raise
    except OSError as error:
        raise store_write_error(error) from error


def _has_arrived_plain(request: web.Request, most: int) -> bool:
    content = request.content
    is_whole = content.is_eof() and content.exception() is None
    return is_whole and content.total_bytes <= most and "Content-Encoding" not in request.headers


async def _begin(request: web.Request, file: BinaryIO, limit: int, setting: str) -> BodyWriter:
    headers = request.headers
    coding = ",".join(headers.getall("Content-Encoding", ())).strip().lower() or "identity"
    if coding not in CODINGS:
        raise RequestError(f"Content-Encoding: give one of {', '.join(CODINGS)}", "bad_encoding")
    writer = BodyWriter(file, coding, limit, setting)
    writer.check_size(request.content_length or 0)
    if headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # other code reads this to see if the answer has begun
    return writer


@contextlib.contextmanager
def _as_request_errors(request: web.Request) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise RequestError(f"the body: {error}", "too_large") from None
    except MalformedError as error:
        raise RequestError(f"the body does not match its Content-Encoding: {error}") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise RequestError("the body does not match its length or Transfer-Encoding") from None
    except TimeoutError:
        raise RequestError(
            f"less than {LEAST_PROGRESS} bytes of the body came within idle_timeout,"
            f" {request.app[OPTIONS].idle_timeout:g} s",
            "timeout",
        ) from None
