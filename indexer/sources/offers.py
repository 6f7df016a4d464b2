"""Which members of a package are sources, and which of several offered ones a build means."""

import contextlib
import os
import re
from collections.abc import Sequence

from indexer.sources.tree import has_md5
from indexer.store.blobs.protocol import Blobs, open_content
from indexer.store.catalog.records import Offer, StoredSource, family_of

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


def choose_offer(
    offers: Sequence[Offer], md5: bytes, own_package: str, blobs: Blobs
) -> StoredSource | None:
    """None also where nothing tells which of several texts it is."""
    family = family_of(own_package)

    def closeness(offer: Offer) -> tuple[int, ...]:
        package = offer.source.origin.path
        shared = len(os.path.commonprefix([package, own_package]))  # noqa: RUF071 - of names too
        return offer.source.trust, package == own_package, family_of(package) == family, shared

    ranked = sorted(offers, key=closeness, reverse=True)
    if md5:
        return next((o.source for o in ranked if has_md5(read_source(blobs, o.source), md5)), None)
    ranked = [offer for offer in ranked if not offer.is_private]
    best = {o.source.digest: o.source for o in ranked if closeness(o) == closeness(ranked[0])}
    return ranked[0].source if len(best) == 1 else None


def read_source(blobs: Blobs, source: StoredSource) -> bytes:
    content = open_content(blobs, source.digest)
    with contextlib.closing(content.reader):
        return content.read(0, content.size)
