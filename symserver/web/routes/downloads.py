"""The debuginfod routes.

Their clients remember any error as "not found", and one of them keeps a cut download as good. So
the file is opened and checked, and its first bytes read, before the status line is sent.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Coroutine, Iterator
from email.utils import formatdate
from typing import Any
from urllib.parse import quote

from aiohttp import web

from indexer.base.errors import DamagedError, StoreError, os_cause
from indexer.base.source import Bytes, FileReader, RangeReader
from indexer.store.blobs.protocol import open_content
from indexer.store.blobs.seekable import FRAME_SIZE
from indexer.store.cache.derived import DamagedCacheError
from indexer.store.catalog.records import StoredSource
from symserver.artifacts.files import Artifact
from symserver.artifacts.verified_blobs import check_size
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.negotiation import accepts, listed, precondition_status, requested_range
from symserver.web.http.waiting import with_client_waiting

routes = web.RouteTableDef()

# Below this, one read costs less than sendfile or a hop to a thread.
SMALL = 64 * 1024
# The kernel sends queued bytes while it handles acknowledgements. For a client or proxy on this
# machine, that work falls on the client's core. Keeping the queue short doubles its rate.
_MOST_UNSENT = 128 * 1024
_HEADER_SAFE = "".join(chr(code) for code in range(0x20, 0x7F) if chr(code) != "%")


# elfutils ignores further path segments, and some clients add a file name there.
@routes.get("/buildid/{id}/debuginfo{ignored:(/.*)?}")
async def debuginfo(request: web.Request) -> web.StreamResponse:
    artifacts = request.app[SERVICE].artifacts
    return await send(request, lambda: artifacts.debuginfo(build_id_of(request)))


@routes.get("/buildid/{id}/executable{ignored:(/.*)?}")
async def executable(request: web.Request) -> web.StreamResponse:
    artifacts = request.app[SERVICE].artifacts
    return await send(request, lambda: artifacts.executable(build_id_of(request)))


@routes.get("/buildid/{id}/section/{name:.+}")
async def section(request: web.Request) -> web.StreamResponse:
    artifacts = request.app[SERVICE].artifacts
    name = request.match_info["name"]
    return await send(request, lambda: artifacts.section(build_id_of(request), name))


async def send(
    request: web.Request, find: Callable[[], Coroutine[Any, Any, Artifact | None]]
) -> web.StreamResponse:
    artifact = None
    try:
        artifact = await with_client_waiting(request, find)
        return await _send_found(request, artifact)
    except DamagedError as error:
        if artifact is not None:
            request.app[SERVICE].artifacts.verified_blobs.forget(artifact.file.digest)
        if request.writer.output_size:
            raise
        # The file may only have been deleted since it was looked up, or the damage may be in a
        # cached copy of it. In both cases a second attempt gives the right answer.
        if (now := await find()) and now == artifact and not isinstance(error, DamagedCacheError):
            sources, file = request.app[SERVICE].sources, now.file
            if not (
                isinstance(file, StoredSource) and await sources.repair(build_id_of(request), file)
            ):
                raise
        return await _send_found(request, now)


async def _send_found(request: web.Request, artifact: Artifact | None) -> web.StreamResponse:
    if artifact is None:
        return web.Response(status=404, text="not found\n")
    asked = request.headers
    largest = asked.get("X-DEBUGINFOD-MAXSIZE", "")
    if largest.isdecimal() and len(largest) < 30 and 0 < int(largest) < artifact.size:
        return web.Response(status=406, text="the file is larger than X-DEBUGINFOD-MAXSIZE\n")
    # A range is of the original bytes, which is what a client that resumes or seeks means.
    is_ranged = "Range" in asked and request.method == "GET"
    as_stored = (
        artifact.is_whole and not is_ranged and accepts(listed(asked, "Accept-Encoding"), "zstd")
    )
    headers = describe(artifact, as_stored)
    # A better source may replace this one, and packages often give all their files one date.
    is_source = isinstance(artifact.file, StoredSource)
    etag, modified = headers["ETag"], headers["Last-Modified"]
    status = precondition_status(asked, etag, modified, is_date_telling=not is_source)
    if status == 412:  # sent without Cache-Control, or a cache would keep this error
        return web.Response(status=412, text="the file is not the one that the request names\n")
    if status:
        headers.pop("Content-Encoding", None)  # a 304 has no body to be encoded
        return web.Response(status=status, headers=headers)
    wanted = requested_range(asked, artifact.size, headers["ETag"]) if is_ranged else None
    if wanted is not None and not wanted:
        return web.Response(status=416, headers={"Content-Range": f"bytes */{artifact.size}"})
    try:
        return await _send_content(request, artifact, wanted, headers)
    except (ConnectionError, TimeoutError) as error:
        raise ConnectionResetError from error
    except OSError as error:
        cause = os_cause(error)
        raise StoreError(f"cannot send stored file {artifact.file.digest}: {cause}") from error


async def _send_content(
    request: web.Request, artifact: Artifact, wanted: range | None, headers: dict[str, str]
) -> web.StreamResponse:
    service, digest = request.app[SERVICE], artifact.file.digest
    as_stored = "Content-Encoding" in headers
    status = 206 if wanted else 200
    if wanted:
        headers["Content-Range"] = f"bytes {wanted[0]}-{wanted[-1]}/{artifact.size}"
    wanted = wanted or range(artifact.size)
    blobs = service.store.storage.blobs
    if blobs.is_remote:
        content = await asyncio.to_thread(open_content, blobs, digest)
    else:
        content = open_content(blobs, digest)
    with contextlib.closing(content.reader) as reader:
        check_size(digest, content, artifact.file.size)
        frames = content.stream(artifact.offset + wanted.start, len(wanted))
        if request.method != "HEAD":
            # Reading a short part checks the frames it is in, so the whole file needs no check.
            if len(wanted) <= FRAME_SIZE and not as_stored:
                is_small = content.size <= SMALL and not blobs.is_remote
                body = b"".join(frames) if is_small else await asyncio.to_thread(b"".join, frames)
                return web.Response(status=status, body=body, headers=headers)
            await service.artifacts.verified_blobs.check(digest, content)
        if as_stored:
            return await _send_stored(request, reader, content.sendable_size, headers)
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = len(wanted)
        return await _send_chunks(request, response, frames)


def describe(artifact: Artifact, as_stored: bool) -> dict[str, str]:
    origin = artifact.file.origin
    variant = "-zstd" if as_stored else "" if artifact.is_whole else f"-{artifact.offset:x}"
    headers = {
        "Content-Type": "application/octet-stream",
        "Cache-Control": "public",
        "Accept-Ranges": "bytes",
        "Vary": "Accept-Encoding",
        "ETag": f'"{artifact.file.digest}{variant}"',
        "Last-Modified": formatdate(origin.mtime, usegmt=True),
        "X-DEBUGINFOD-SIZE": str(artifact.size),
        "X-DEBUGINFOD-FILE": _header_text(origin.member or origin.path),
    }
    if as_stored:
        headers["Content-Encoding"] = "zstd"
    if origin.member:
        headers["X-DEBUGINFOD-ARCHIVE"] = _header_text(origin.path)
    return headers


def _header_text(path: str) -> str:
    # The path is cut, because clients and proxies refuse a header of more than a few kilobytes.
    return quote(os.fsencode(path)[-1024:], safe=_HEADER_SAFE)


async def _send_stored(
    request: web.Request, reader: RangeReader, size: int, headers: dict[str, str]
) -> web.StreamResponse:
    if size <= SMALL and isinstance(reader, FileReader):
        return web.Response(body=reader.read(0, size), headers=headers)
    response = web.StreamResponse(headers=headers)
    response.content_length = size
    # asyncio's stand-in for sendfile under TLS goes to a thread for every 16 KiB.
    if request.secure or request.method == "HEAD" or not isinstance(reader, FileReader):
        chunks = (reader.read(at, min(FRAME_SIZE, size - at)) for at in range(0, size, FRAME_SIZE))
        return await _send_chunks(request, response, chunks)
    await response.prepare(request)
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    connection = request.transport.get_extra_info("socket")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT)
    loop = asyncio.get_running_loop()
    if await loop.sendfile(request.transport, reader.file, 0, size) != size:
        raise DamagedError("a stored file shrank while it was sent")
    await response.write_eof()
    return response


async def _send_chunks(
    request: web.Request, response: web.StreamResponse, chunks: Iterator[Bytes]
) -> web.StreamResponse:
    # One frame is read at a time, so a stalled client holds only that and the transport's copy.
    def read() -> Bytes | None:
        return next(chunks, None)

    chunk = None if request.method == "HEAD" else await asyncio.to_thread(read)
    await response.prepare(request)
    while chunk:
        await response.write(chunk)
        chunk = await asyncio.to_thread(read)
    await response.write_eof()
    return response
