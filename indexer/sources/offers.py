"""Which members of a package are sources, and which of several offered ones a build means."""

import os
import re
from collections.abc import Sequence

from indexer.base.release import infer_release
from indexer.sources.tree import has_md5
from indexer.store.blobs.protocol import Blobs, open_content
from indexer.store.catalog.origins import FileOrigin
from indexer.store.catalog.records import Offer, StoredSource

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
    offers: Sequence[Offer], md5: bytes, build: FileOrigin, blobs: Blobs
) -> StoredSource | None:
    """The source for the DWARF file from `build`. None if no offer fits, or if several different
    texts fit equally well."""

    def closeness(offer: Offer) -> tuple[int, ...]:
        origin = offer.source.origin
        return (
            offer.source.trust,
            origin.path == build.path,
            origin.is_related_to(build),
            # Hand-made packages may all state one version, and differ only in their file names.
            _version_in_name(origin) == _version_in_name(build),
            len(os.path.commonprefix([origin.path, build.path])),  # noqa: RUF071 - file names count too
        )

    ranked = sorted(offers, key=closeness, reverse=True)
    if md5:
        return next((o.source for o in ranked if has_md5(read_source(blobs, o.source), md5)), None)
    ranked = [offer for offer in ranked if not offer.is_private]
    best = {o.source.digest: o.source for o in ranked if closeness(o) == closeness(ranked[0])}
    return ranked[0].source if len(best) == 1 else None


def _version_in_name(origin: FileOrigin) -> bytes | str:
    release = infer_release(origin.location)
    return release.version_keys()[0] if release else origin.path


def read_source(blobs: Blobs, source: StoredSource) -> bytes:
    with open_content(blobs, source.digest) as content:
        return content.read(0, content.size)
