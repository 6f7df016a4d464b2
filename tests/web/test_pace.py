import asyncio

import pytest
from aiohttp import StreamReader
from aiohttp.base_protocol import BaseProtocol

from symserver.artifacts.pace import paced


def test_a_client_that_went_before_its_body_was_read_counts_as_gone():
    """A busy server can lose the connection between reading the headers and starting the route."""

    async def read_all():
        loop = asyncio.get_running_loop()
        body = StreamReader(BaseProtocol(loop), 1 << 16, loop=loop)
        body.feed_data(b"the first part")
        return [chunk async for chunk in paced(body, 5)]

    with pytest.raises(ConnectionResetError):
        asyncio.run(read_all())
