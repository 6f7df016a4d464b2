"""What the clients do. Each action raises BenchmarkError for a wrong answer."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import random
import socket
import struct
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import zstandard

from benchmarks.chains import Chain, chains_of_compact, chains_of_full, positions
from benchmarks.errors import require
from benchmarks.product import only_module, symbolize_body
from benchmarks.speed.inputs import SmallBuilds


@dataclasses.dataclass(frozen=True)
class Known:
    """A build, with answers that do not come from the server."""

    build_id: str
    content: bytes
    section: bytes  # .debug_line as it lies in the file
    chains: dict[int, Chain]  # LLVM's


class OverloadedError(Exception):
    """The one 5xx that is promised."""


class Clients:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        port: int,
        token: str,
        builds: list[Known],
        fresh: SmallBuilds,
        chance: random.Random,
    ) -> None:
        self.statuses: Counter[int] = Counter()
        self._session = session
        self._port = port
        self._token = token
        self._builds = builds
        self._largest = max(builds, key=lambda build: len(build.content))
        self._fresh = fresh
        self._numbers = itertools.count()
        self._chance = chance

    async def download(self) -> None:
        build, coding = self._chance.choice(self._builds), self._chance.choice(["zstd", "identity"])
        path = f"/buildid/{build.build_id}/debuginfo"
        body = await self._ask("GET", path, headers={"Accept-Encoding": coding})
        if coding == "zstd":
            body = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read()
        require(body == build.content, f"{path} sent other bytes")

    async def download_part(self) -> None:
        build = self._chance.choice(self._builds)
        start = self._chance.randrange(len(build.content))
        end = start + self._chance.randrange(1, 1 << 20)
        path, wanted = f"/buildid/{build.build_id}", {"Range": f"bytes={start}-{end - 1}"}
        body = await self._ask("GET", f"{path}/debuginfo", 206, headers=wanted)
        require(body == build.content[start:end], f"{path} sent other bytes for {wanted}")
        body = await self._ask("GET", f"{path}/section/.debug_line")
        require(body == build.section, f"{path} sent another section")

    async def miss(self) -> None:
        await self._ask("GET", f"/buildid/{self._chance.randbytes(20).hex()}/debuginfo", 404)

    async def symbolize(self) -> None:
        build, addresses = self._stack(self._chance.choice([1, 20, 20, 500]))
        form = self._chance.choice(["full", "compact", "stream"])
        shape = "compact" if form == "compact" else "full"
        body = symbolize_body(build.build_id, addresses, format=shape)
        headers = {"Accept": "application/x-ndjson"} if form == "stream" else {}
        answer = await self._ask("POST", "/symbolize", data=body, headers=headers)
        if form == "stream":
            *lines, last = map(json.loads, answer.splitlines())
            require(last["type"] == "done", f"a stream ended with {last}")
            results = sorted((r for r in lines if r["type"] == "result"), key=lambda r: r["index"])
            chains = chains_of_full({"results": results})
        else:
            read = chains_of_compact if form == "compact" else chains_of_full
            chains = read(only_module(answer, len(addresses)))
        expected = [positions(build.chains[address]) for address in addresses]
        require(list(map(positions, chains)) == expected, f"{build.build_id} at {addresses[:20]}")

    async def burst(self) -> None:
        """More at once than the queue holds."""
        outcomes = await asyncio.gather(
            *(self.symbolize() for _ in range(100)), return_exceptions=True
        )
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not isinstance(outcome, OverloadedError):
                raise outcome

    async def trace(self) -> None:
        build, [address] = self._stack(1)
        text = f"    #0 0x7f0000000000  (/lib/x.so+{address:#x}) (BuildId: {build.build_id})\n"
        answer = (await self._ask("POST", "/trace", data=text)).decode()
        frame = build.chains[address][0]
        require(f"{frame.file}:{frame.line}" in answer, f"{text} became {answer}")

    async def upload_and_delete(self) -> None:
        number = next(self._numbers)
        content, path = self._fresh.content(number), f"/buildid/{self._fresh.build_id(number)}"
        allowed = {"Authorization": f"Bearer {self._token}"}
        await self._ask("PUT", f"/upload/{number}.debug", data=content, headers=allowed)
        body = await self._ask("GET", f"{path}/debuginfo")
        require(body == content, f"{path} is not what was uploaded")
        await self._ask("DELETE", path, 204, headers=allowed)
        await self._ask("GET", f"{path}/debuginfo", 404)

    async def scrape(self) -> None:
        require(b"symserver_" in await self._ask("GET", "/metrics"), "no metrics")

    async def read_slowly(self) -> None:
        """64 kB a second, for up to half a minute."""
        async with self._connection(self._download_request("identity")) as reader:
            await reader.readuntil(b"\r\n\r\n")
            for start in range(0, self._chance.randrange(1, 30) << 16, 1 << 16):
                expected = self._largest.content[start : start + (1 << 16)]
                require(await reader.readexactly(len(expected)) == expected, "a slow read differs")
                await asyncio.sleep(1)

    async def vanish(self) -> None:
        """Resets the connection in the middle of a request or an answer."""
        async with self._connection(self._chance.choice(self._unfinished_requests())):
            await asyncio.sleep(self._chance.random() / 10)

    async def fall_silent(self) -> None:
        """Neither sends, reads nor closes, like a host that lost power. The server must let go."""
        async with self._connection(self._chance.choice(self._unfinished_requests())):
            await asyncio.sleep(self._chance.uniform(30, 60))

    def _unfinished_requests(self) -> list[bytes]:
        build, addresses = self._stack(500)
        body = symbolize_body(build.build_id, addresses)
        rest = b" HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n" % len(body)
        post = b"POST /symbolize%b\r\n%b" % (rest, body)
        put = b"PUT /upload/x%bAuthorization: Bearer %b\r\n\r\n\x7fELF"
        downloads = map(self._download_request, ["zstd", "identity"])
        return [b"", post[:20], post[:-100], post, put % (rest, self._token.encode()), *downloads]

    def _download_request(self, coding: str) -> bytes:
        line = f"GET /buildid/{self._largest.build_id}/debuginfo HTTP/1.1"
        return f"{line}\r\nHost: x\r\nAccept-Encoding: {coding}\r\n\r\n".encode()

    def _stack(self, depth: int) -> tuple[Known, list[int]]:
        build = self._chance.choice(self._builds)
        return build, self._chance.choices(list(build.chains), k=depth)

    @contextlib.asynccontextmanager
    async def _connection(self, request: bytes) -> AsyncIterator[asyncio.StreamReader]:
        link = socket.socket()
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        link.connect(("127.0.0.1", self._port))
        reader, writer = await asyncio.open_connection(sock=link)
        try:
            writer.write(request)
            yield reader
        finally:
            writer.transport.abort()

    async def _ask(self, method: str, path: str, expected: int = 200, **options: Any) -> bytes:
        url = f"http://127.0.0.1:{self._port}{path}"
        async with self._session.request(method, url, **options) as response:
            body = await response.read()
        self.statuses[response.status] += 1
        if response.status == 503 and b"max_pending_requests" in body and method in ("POST", "PUT"):
            require("Retry-After" in response.headers, "a 503 without Retry-After")
            raise OverloadedError
        require(response.status == expected, f"{method} {path}: {response.status} {body[:200]!r}")
        return body
