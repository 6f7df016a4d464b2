"""Reads an HTTP body, and gives up on a sender that stalls or sends only a trickle."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from indexer.base.limits import LEAST_PROGRESS

if TYPE_CHECKING:
    from aiohttp import StreamReader


async def paced(stream: "StreamReader", seconds: float) -> AsyncIterator[bytes]:
    """Raises TimeoutError once `seconds` of waiting have brought less than LEAST_PROGRESS bytes."""
    patience, received = seconds, 0
    while not stream.at_eof():
        if not (chunk := stream.read_nowait()):
            started = time.monotonic()
            try:
                async with asyncio.timeout(patience):
                    chunk = await stream.readany()
            except RuntimeError as error:
                # This is how aiohttp reports a client that went before its request was taken up.
                raise ConnectionResetError(str(error)) from None
            patience -= time.monotonic() - started
        received += len(chunk)
        if received >= LEAST_PROGRESS:
            patience, received = seconds, 0
        yield chunk
