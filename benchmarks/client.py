"""A timed HTTP client for servers on loopback."""

import contextlib
import http.client
import time
from collections.abc import Mapping
from typing import NamedTuple

import zstandard

# What libdebuginfod and LLVM both send.
REAL_CLIENT = {"Accept": "*/*", "Accept-Encoding": "deflate, gzip, br, zstd"}


class Reply(NamedTuple):
    status: int
    encoding: str | None
    body: bytes
    seconds: float  # from connecting until the last byte is read

    def content(self) -> bytes:
        if self.encoding != "zstd":
            return self.body
        return zstandard.ZstdDecompressor().stream_reader(self.body, read_across_frames=True).read()


def request(
    port: int,
    path: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    method: str = "POST",
) -> Reply:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=900)) as link:
        start = time.perf_counter()
        link.request("GET" if body is None else method, path, body, dict(headers or {}))
        response = link.getresponse()
        received = response.read()
        seconds = time.perf_counter() - start
        return Reply(response.status, response.getheader("Content-Encoding"), received, seconds)


def debuginfo_path(build_id: str) -> str:
    return f"/buildid/{build_id}/debuginfo"
