"""Takes files in over HTTP, and tells uploaders which ones are still wanted."""

import asyncio
import logging
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from aiohttp import HttpVersion11, web

from indexer.base.errors import LimitError, MalformedError, StoreError
from indexer.base.text import printable
from indexer.scan.collector import store_fault
from indexer.scan.receive import Received, receive
from indexer.store.held import missing_digests
from indexer.store.records import Trust
from indexer.store.scratch import scratch_directory
from symserver.web.bodies import read_body
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.errors import error_response, json_response
from symserver.wire.errors import RequestError
from symserver.wire.uploads import LONGEST_NAME, Missing, MissingQuery, Uploaded

routes = web.RouteTableDef()

# A client that vanished without closing must not hold its scratch space for ever.
_LONGEST_SILENCE = 300
_WRITE_SIZE = 1 << 20
_NOTHING_FOUND = (
    "holds no ELF file with a build-id: link with -Wl,--build-id,"
    " and name a copy of /proc/kallsyms BUILD-ID.kallsyms"
)

log = logging.getLogger(__name__)


@routes.post("/uploads/missing")
async def missing(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    body = await read_body(request, service.options.limits.max_request_size, "max_request_size")
    try:
        query = msgspec.json.decode(body, type=MissingQuery)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(str(error)) from None
    digests = await missing_digests(service.store.catalog.database, query.sha256)
    return json_response(Missing(digests, request.app[OPTIONS].max_upload_size))


async def _continue_later(request: web.Request) -> None:
    """aiohttp would ask for the body before the token and the size have been checked."""


@routes.put(r"/upload/{name:[\s\S]*}", expect_handler=_continue_later)
async def upload(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    try:
        received = await _take_in(request, name)
    except RequestError as error:
        return _refuse(400, error.code, str(error))
    except LimitError as error:
        return _refuse(413, "too_large", str(error))
    except MalformedError as error:
        return _refuse(422, "malformed", f"{name}: {error}")
    except TimeoutError:
        return _refuse(408, "timeout", f"no part of the body came for {_LONGEST_SILENCE} seconds")
    if not received.files and not received.sources:
        if received.problems:
            return _refuse(422, "malformed", f"{name}: {received.problems}")
        return _refuse(422, "no_build_id", f"{name} {_NOTHING_FOUND}")
    build_ids = sorted({file.facts.build_id for file in received.files if file.facts.build_id})
    conflicts = await request.app[SERVICE].store.catalog.conflicts(build_ids)
    files, added, sources = len(received.files), len(received.new), len(received.sources)
    log.info("received %s: files %d, new %d, sources %d", name, files, added, sources)
    for build_id in conflicts:
        log.warning("files with different code claim build-id %s; only one is served", build_id)
    return json_response(Uploaded(build_ids, files, added, sources, conflicts, received.problems))


def _refuse(status: int, code: str, message: str) -> web.Response:
    response = error_response(status, code, message)
    response.force_close()  # the rest of the body may be on its way, or may not
    return response


async def _take_in(request: web.Request, name: str) -> Received:
    service = request.app[SERVICE]
    origin = _origin_of(name)
    _check_size(request, request.content_length or 0)
    expects = request.headers.get("Expect", "").lower()
    if expects == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # the answer itself has not begun
    try:
        with scratch_directory(service.store.storage.scratch) as directory:
            path = directory / "body"
            await _save(request, path)
            return await receive(
                *(service.store, service.background, path),
                *(origin, Trust.UPLOADED, service.options.scan),
            )
    except (ConnectionError, TimeoutError):
        raise
    except OSError as error:
        raise StoreError(store_fault(error)) from error


def _origin_of(name: str) -> str:
    """NAME is only ever a label: no file is made or opened by it."""
    if not 0 < len(name) <= LONGEST_NAME or "/" in name or printable(name) != name:
        raise RequestError(
            f"NAME must be a file's name: 1 to {LONGEST_NAME} printable characters, without a /"
        )
    return f"upload:{name}"


def _check_size(request: web.Request, size: int) -> None:
    if size > (limit := request.app[OPTIONS].max_upload_size):
        raise LimitError(f"the body is larger than max_upload_size, {limit} bytes")


async def _save(request: web.Request, path: Path) -> None:
    with path.open("wb") as file:
        async for piece in _pieces(request):
            await asyncio.to_thread(file.write, piece)


async def _pieces(request: web.Request) -> AsyncIterator[bytearray]:
    size = 0
    piece = bytearray()
    while True:
        try:
            async with asyncio.timeout(_LONGEST_SILENCE):
                chunk = await request.content.readany()  # already decompressed
        except web.RequestPayloadError as error:
            request.content.feed_eof()  # or aiohttp reads on, and logs this as a crash
            raise RequestError("the body does not match its Content-Encoding or length") from error
        size += len(chunk)
        _check_size(request, size)
        piece += chunk
        if not chunk or len(piece) >= _WRITE_SIZE:
            yield piece
            piece = bytearray()
        if not chunk:
            return
