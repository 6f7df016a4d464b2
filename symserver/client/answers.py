"""Reads a server's answers to requests for symbols and for slices."""

import re
from urllib.parse import unquote

from msgspec.structs import replace

from symserver.client.connection import Headers
from symserver.wire.errors import ServerError
from symserver.wire.expand import expand
from symserver.wire.exports import HINT_HEADER, REASONS_HEADER, Slice
from symserver.wire.provider import decode_answer
from symserver.wire.response import DETAILED_COMPACT, CompactResponse, ModuleResult, Response

ACCEPT_ZSTD = {"Accept-Encoding": "zstd"}
# A server of the first release answers in the full form whatever is accepted, and gives the
# addresses of an ambiguous symbol only in this hint. It lists no more than eight.
_AMBIGUOUS = r"Ask by address instead\. \((\d+) symbols are named .*: (.*)\)"


def read_modules(media_type: str, body: bytes) -> list[ModuleResult]:
    if media_type == DETAILED_COMPACT:
        try:
            return [expand(module) for module in decode_answer(body, CompactResponse).modules]
        except (ValueError, LookupError) as error:
            raise ServerError(f"the answer is not one of symserver's: {error}") from error
    modules = decode_answer(body, Response).modules
    for module in modules:
        for position, result in enumerate(module.results):
            if result.address is None and (listed := re.fullmatch(_AMBIGUOUS, result.hint or "")):
                addresses = tuple(listed[2].split(", "))
                if str(len(addresses)) == listed[1]:
                    module.results[position] = replace(result, symbol_addresses=addresses)
    return modules


def decompressed(url: str, headers: Headers, data: bytes, what: str) -> bytes:
    """The body of the answer to a request that was sent with `ACCEPT_ZSTD`."""
    if headers.get("Content-Encoding") != "zstd":
        return data
    import zstandard  # few requests need it, so commands start without it

    try:
        return zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ServerError(f"{url} sent a damaged {what}: {error}") from None


def read_slice(url: str, headers: Headers, data: bytes) -> Slice:
    data = decompressed(url, headers, data, "slice")
    if not data.startswith(b"\x7fELF"):
        raise ServerError(f"{url} did not answer with a slice: is it a symserver?")
    return Slice(
        data,
        revision=headers.get("ETag").removeprefix("W/").strip('"').partition("-")[0],
        reasons=tuple(headers.get(REASONS_HEADER).replace(",", " ").split()),
        hint=unquote(headers.get(HINT_HEADER)) or None,
    )
