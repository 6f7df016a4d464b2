"""Reads request bodies within a limit, and sends answers that come in chunks."""

import asyncio
from collections.abc import Iterator

from aiohttp import web

from symserver.wire.errors import RequestError

# An answer up to this size is sent in one piece, with its length.
_BUFFERED = 128 * 1024


async def read_body(request: web.Request, limit: int, setting: str) -> bytes:
    too_large = RequestError(f"the body is larger than {setting}, {limit} bytes", "too_large")
    if (request.content_length or 0) > limit:
        raise too_large
    chunks = []
    size = 0
    try:
        async for chunk in request.content.iter_any():  # already decompressed
            size += len(chunk)
            if size > limit:
                raise too_large
            chunks.append(chunk)
    except web.RequestPayloadError as error:
        raise RequestError("the body does not match its Content-Encoding or length") from error
    return b"".join(chunks)


async def send_chunks(
    request: web.Request, chunks: Iterator[bytes], headers: dict[str, str]
) -> web.StreamResponse:
    """Lets other requests run between chunks, so that a large answer holds none of them up."""
    first = bytearray()
    for chunk in chunks:
        first += chunk
        if len(first) > _BUFFERED:
            break
    else:
        return web.Response(body=first, headers=headers)
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    if request.method != "HEAD":
        await response.write(first)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0)
    await response.write_eof()
    return response
