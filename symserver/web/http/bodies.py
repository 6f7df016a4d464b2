"""Compresses answers, and sends those that come in chunks."""

import asyncio
from collections.abc import Callable, Iterator

import zstandard
from aiohttp import web
from isal import igzip

from indexer.base.source import Bytes
from symserver.web.http.negotiation import accepts, listed

# An answer up to this size is sent in one piece, with its length.
_BUFFERED = 128 * 1024
_CODINGS: dict[str, Callable[[Bytes], bytes]] = {"zstd": zstandard.compress, "gzip": igzip.compress}


def coding_for(request: web.Request) -> str | None:
    accepted = listed(request.headers, "Accept-Encoding")
    return next((name for name in _CODINGS if accepts(accepted, name)), None)


async def compress(data: Bytes, coding: str) -> bytes:
    return await asyncio.to_thread(_CODINGS[coding], data)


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
