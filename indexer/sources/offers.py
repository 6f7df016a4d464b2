"""Which members of a package are sources."""

import re

from indexer.store.blobs.protocol import Blobs, open_content
from indexer.store.catalog.records import StoredSource

_SOURCE_DIRECTORIES = ("/usr/src/", "/usr/include/")
_SOURCE_SUFFIX = re.compile(
    r"\.(?:[chsm]|cc|[ch]pp|[ch]xx|[ch]\+\+|hh|tcc|ipp|inl|inc|def|asm|mm|cu|cuh|[ly]|ll|yy"
    r"|rs|go|mli?|ml[ly]|d|f|f[0-9]{2}|ad[bs]|zig|swift|vala|pyx|pxi)$",
    re.IGNORECASE,
)
_ONLY_SOURCES = ".sources.tar"  # what `symserver upload --sources` sends


def is_source(package: str, member: str, head: bytes) -> bool:
    if package.endswith(_ONLY_SOURCES):
        return True
    if b"\0" in head or member.startswith("/usr/share/doc/"):
        return False
    return member.startswith(_SOURCE_DIRECTORIES) or _SOURCE_SUFFIX.search(member) is not None


def read_source(blobs: Blobs, source: StoredSource) -> bytes:
    with open_content(blobs, source.digest) as content:
        return content.read(0, content.size)
