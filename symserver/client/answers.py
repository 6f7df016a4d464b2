"""Reads a server's answer to `POST /symbolize`, in whichever form it came."""

import re

from msgspec.structs import replace

from symserver.wire.errors import ServerError
from symserver.wire.expand import expand
from symserver.wire.provider import decode_answer
from symserver.wire.response import DETAILED_COMPACT, CompactResponse, ModuleResult, Response

# A server of the first release answers in the full form whatever is accepted, and gives the
# addresses of an ambiguous symbol only in this hint. It lists no more than eight.
_AMBIGUOUS = re.compile(r"Ask by address instead\. \((\d+) symbols are named .*: (.*)\)")


def read_modules(media_type: str, body: bytes) -> list[ModuleResult]:
    if media_type == DETAILED_COMPACT:
        try:
            return [expand(module) for module in decode_answer(body, CompactResponse).modules]
        except (ValueError, LookupError) as error:
            raise ServerError(f"the answer is not one of symserver's: {error}") from error
    modules = decode_answer(body, Response).modules
    for module in modules:
        for position, result in enumerate(module.results):
            if result.address is None and (listed := _AMBIGUOUS.fullmatch(result.hint or "")):
                addresses = tuple(listed[2].split(", "))
                if str(len(addresses)) == listed[1]:
                    module.results[position] = replace(result, symbol_addresses=addresses)
    return modules
