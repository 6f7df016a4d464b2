"""Build-ids as people and clients spell them."""

import re

from indexer.base.go_id import GO_ID
from symserver.wire.errors import RequestError

_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){1,128}")


def parse_build_id(text: str, field: str = "build-id") -> str:
    """Hex in lower case, or a Go build id as it is."""
    if GO_ID.fullmatch(text):
        return text
    if not _HEX.fullmatch(text):
        raise RequestError(
            f"{field}: {text[:80]!r} is neither an even number of hex digits nor a Go build id"
        )
    return text.lower()


def catalog_key(build_id: str) -> str:
    """A Go id may also come as the hex of its characters, as pprof and URLs have it."""
    if "/" in build_id:
        return build_id
    text = bytes.fromhex(build_id).decode("latin-1")
    return text if GO_ID.fullmatch(text) else build_id
