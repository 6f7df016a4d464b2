"""Fetches a slice from a server."""

from urllib.parse import quote, unquote

import msgspec
import zstandard

from symserver.client.http import Server
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import ServerError
from symserver.wire.exports import HINT_HEADER, REASONS_HEADER, Slice
from symserver.wire.request import Module


def fetch_slice(server: Server, module: Module) -> Slice:
    path = f"/buildid/{quote(parse_build_id(module.build_id, 'build_id'), safe='')}/units"
    headers, data = server.exchange(
        "POST", path, msgspec.json.encode(module), {"Accept-Encoding": "zstd"}
    )
    if headers.get("Content-Encoding") == "zstd":
        try:
            data = zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise ServerError(f"{server.url} sent a damaged slice: {error}") from None
    if not data.startswith(b"\x7fELF"):
        raise ServerError(f"{server.url} did not answer with a slice: is it a symserver?")
    return Slice(
        data,
        revision=headers.get("ETag", "").removeprefix("W/").strip('"'),
        reasons=tuple(headers.get(REASONS_HEADER, "").replace(",", " ").split()),
        hint=unquote(headers.get(HINT_HEADER, "")) or None,
    )
