"""The debuginfod routes.

Their clients remember any error as "not found", and one of them keeps a cut download as good. So
the file is opened and checked, and its first bytes read, before the status line is sent.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator
from email.utils import formatdate
from urllib.parse import quote

from aiohttp import web

from indexer.base.source import FileReader, RangeReader
from indexer.store.seekable import SeekableSource
from symserver.artifacts.files import Artifact
from symserver.web.context import SERVICE, build_id_of
from symserver.web.negotiation import accepts, precondition_status, requested_range

routes = web.RouteTableDef()

# Below this, one read costs less than sendfile or a hop to a thread.
SMALL = 64 * 1024
# With a long queue the kernel sends while it handles acknowledgements, which for a client or proxy
# on this machine is on that one's processor. A short one doubles their rate.
_MOST_UNSENT = 128 * 1024
_HEADER_SAFE = "".join(chr(code) for code in range(0x20, 0x7F) if chr(code) != "%")


# elfutils ignores further path segments, and some clients add a file name there.
@routes.get("/buildid/{id}/debuginfo{ignored:(/.*)?}")
async def debuginfo(request: web.Request) -> web.StreamResponse:
    return await send(request, await request.app[SERVICE].artifacts.debuginfo(build_id_of(request)))


@routes.get("/buildid/{id}/executable{ignored:(/.*)?}")
async def executable(request: web.Request) -> web.StreamResponse:
    artifacts = request.app[SERVICE].artifacts
    return await send(request, await artifacts.executable(build_id_of(request)))


@routes.get("/buildid/{id}/section/{name:.+}")
async def section(request: web.Request) -> web.StreamResponse:
    artifacts = request.app[SERVICE].artifacts
    name = request.match_info["name"]
    return await send(request, await artifacts.section(build_id_of(request), name))


async def send(request: web.Request, artifact: Artifact | None) -> web.StreamResponse:
    if artifact is None:
        return web.Response(status=404, text="not found\n")
    asked = request.headers
    largest = asked.get("X-DEBUGINFOD-MAXSIZE", "")
    if largest.isdecimal() and len(largest) < 30 and 0 < int(largest) < artifact.size:
        return web.Response(status=406, text="the file is larger than X-DEBUGINFOD-MAXSIZE\n")
    # A range is of the original bytes, which is what a client that resumes or seeks means.
    as_stored = (
        artifact.is_whole
        and "Range" not in asked
        and accepts(asked.get("Accept-Encoding", ""), "zstd")
    )
    headers = describe(artifact, as_stored)
    if status := precondition_status(asked, headers["ETag"], headers["Last-Modified"]):
        headers.pop("Content-Encoding", None)  # of the body that is not sent
        return web.Response(status=status, headers=headers)
    wanted = requested_range(asked, artifact.size, headers["ETag"], headers["Last-Modified"])
    if wanted is not None and not wanted:
        return web.Response(status=416, headers={"Content-Range": f"bytes */{artifact.size}"})
    blobs = request.app[SERVICE].store.storage.blobs
    with contextlib.closing(blobs.open(artifact.file.digest)) as reader:
        content = SeekableSource(reader, artifact.file.digest)
        if artifact.is_whole and not wanted and request.method != "HEAD":
            await request.app[SERVICE].artifacts.soundness.check(artifact.file.digest, content)
        if as_stored:
            return await _send_stored(request, reader, headers)
        response = web.StreamResponse(status=206 if wanted else 200, headers=headers)
        if wanted:
            response.headers["Content-Range"] = f"bytes {wanted[0]}-{wanted[-1]}/{artifact.size}"
        wanted = wanted or range(artifact.size)
        response.content_length = len(wanted)
        frames = content.stream(artifact.offset + wanted.start, len(wanted))
        return await _send_decompressed(request, response, frames, content.size <= SMALL)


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
    # Cut, because clients and proxies refuse a header of more than a few kilobytes.
    return quote(os.fsencode(path)[-1024:], safe=_HEADER_SAFE)


async def _send_stored(
    request: web.Request, reader: RangeReader, headers: dict[str, str]
) -> web.StreamResponse:
    if reader.size <= SMALL:
        return web.Response(body=reader.read(0, reader.size), headers=headers)
    response = web.StreamResponse(headers=headers)
    response.content_length = reader.size
    await response.prepare(request)
    if request.method != "HEAD":
        if request.transport is None or request.transport.is_closing():
            raise ConnectionResetError
        assert isinstance(reader, FileReader)
        connection = request.transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT)
        await asyncio.get_running_loop().sendfile(request.transport, reader.file, 0, reader.size)
    await response.write_eof()
    return response


async def _send_decompressed(
    request: web.Request, response: web.StreamResponse, frames: Iterator[memoryview], is_small: bool
) -> web.StreamResponse:
    # One frame at a time: a reader that stalls holds this much, and a copy in the transport.
    def read() -> memoryview | None:
        return next(frames, None)

    async def next_chunk() -> memoryview | None:
        return read() if is_small else await asyncio.to_thread(read)

    chunk = None if request.method == "HEAD" else await next_chunk()
    await response.prepare(request)
    while chunk:
        await response.write(chunk)
        chunk = await next_chunk()
    await response.write_eof()
    return response
