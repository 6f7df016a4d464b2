"""Ids made from a file's content, for executables and libraries that have no build-id.

The hash is OpenTelemetry's `process.executable.build_id.htlhash`. In the store, in requests and in
URLs it is spelled `htlhash-` and 32 hex digits, wherever a build-id may stand. The prefix keeps it
apart from a GNU build-id of 16 bytes, so no debugger can ask for it by accident.

It is the build-id of a file that has no other, and an alias of every other executable or library.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from indexer.base.source import ByteSource

CONTENT_ID_PREFIX = "htlhash-"
CONTENT_ID = re.compile(CONTENT_ID_PREFIX + "[0-9a-fA-F]{32}")
_END_SIZE = 4096


def htlhash(source: "ByteSource") -> str:
    """Hashes the file's head, tail and length, and returns 32 hex digits without the prefix."""
    import hashlib  # it loads OpenSSL, which a command that only checks an id does without

    size = min(source.size, _END_SIZE)
    ends = source.read(0, size) + source.read(source.size - size, size)
    return hashlib.sha256(ends + source.size.to_bytes(8, "big")).hexdigest()[:32]


def content_id(digits: str) -> str:
    """Spells an htlhash as the id that the store and requests use."""
    return CONTENT_ID_PREFIX + digits.lower()


def is_content_id(build_id: str) -> bool:
    return build_id.startswith(CONTENT_ID_PREFIX)
