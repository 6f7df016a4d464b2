"""Recognises the requests that are plain enough for the fast path."""

import re
from typing import NamedTuple

from symserver.web.http.access_log import Client
from symserver.web.http.auth import secret_in
from symserver.web.http.negotiation import accepts

REQUEST_LINE = re.compile(
    r"GET (?P<path>/buildid/(?P<build_id>(?:[0-9a-f]{2}){1,64})/(?P<route>debuginfo|executable))"
    r" HTTP/1\.1\r\n"
)
# Any other header might change the answer.
_HEADERS = re.compile(
    r"(?:(?:(?:host|user-agent|accept|accept-encoding|authorization|x-forwarded-(?:for|proto))"
    r":[ -~]{0,999}|connection: keep-alive)\r\n){1,8}\r\n",
    re.IGNORECASE | re.ASCII,
)


class PlainHeaders(NamedTuple):
    accepts_zstd: bool
    secret: str | None
    client: Client


def read_headers(text: str, address: str | None) -> PlainHeaders | None:
    """Reads all that follows the request line. Returns None if aiohttp must judge it."""
    if not _HEADERS.fullmatch(text):
        return None
    lines = [line.partition(":") for line in text.splitlines()[:-1]]
    values = {name.lower(): value.strip() for name, _, value in lines}
    if "host" not in values or len(values) < len(lines):
        return None
    return PlainHeaders(
        accepts(values.get("accept-encoding", ""), "zstd"),
        secret_in(values.get("authorization", "")),
        Client(address, values.get("user-agent", ""), values.get("x-forwarded-for", "")),
    )
