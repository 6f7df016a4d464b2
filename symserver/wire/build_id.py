"""Build-ids as people and clients spell them."""

import re

from symserver.wire.errors import RequestError

_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){1,128}")


def parse_build_id(text: str, field: str = "build-id") -> str:
    """The id in lowercase hex, as the catalog has it."""
    if not _HEX.fullmatch(text):
        raise RequestError(f"{field}: {text[:80]!r} is not an even number of hex digits")
    return text.lower()
