"""What shows that a package's source is the text that was built, when the DWARF has no MD5.

An equal path shows nothing, since every version of a header is installed at the same path.
"""

import os
import re
from enum import IntEnum

from indexer.base.release import Release
from indexer.store.catalog.origins import FileOrigin
from indexer.store.catalog.records import StoredSource
from indexer.tables.source_names import source_key

_VERSION = re.compile(r"\d+(?:\.\d+)+")
# A file in these places came with the machine that did the build, and not with its sources.
_SYSTEM_DIRECTORIES = ("/usr/include/", "/usr/lib/", "/usr/share/", "/usr/local/include/")


class Evidence(IntEnum):
    NONE = 0  # the source must not be served
    SUPPLIED = 1  # the user supplied it for this path, and no version speaks against it
    SAME_VERSION = 2
    SAME_ARCHIVE = 3
    SAME_SOURCE_PACKAGE = 4


def evidence_for(source: StoredSource, build: FileOrigin) -> Evidence:
    """`source.name` is the name in the DWARF, and `build` is one of the build's origins."""
    offer = source.origin
    is_mapped = source_key(os.fsencode(offer.innermost_path)) != source.name
    if offer.release and build.release:
        if offer.release.shares_sources_with(build.release):
            return Evidence.SAME_SOURCE_PACKAGE
        if offer.release.may_be_another_version_of(build.release):
            return Evidence.NONE
    if offer.path == build.path:
        return Evidence.SAME_ARCHIVE
    if offer.release:
        if _has_version_of(offer.release, source.name, build):
            return Evidence.SAME_VERSION
        return Evidence.SUPPLIED if is_mapped else Evidence.NONE
    return _evidence_for_plain_archive(source, build, is_mapped)


def _has_version_of(release: Release, name: str, build: FileOrigin) -> bool:
    if build.release and release.has_version_of(build.release):
        return True
    # rpm compiles in /usr/src/debug/NAME-VERSION, so even a loose debug file states its version.
    texts = [name] if build.release else [name, build.path, build.member]
    return any(_mentions(text, version) for text in texts for version in release.plain_versions())


def _evidence_for_plain_archive(
    source: StoredSource, build: FileOrigin, is_mapped: bool
) -> Evidence:
    """An archive that is no package can state a version only in its path."""
    offer = source.origin
    shared = os.path.commonprefix([offer.location, build.location]).rfind("/") + 1  # noqa: RUF071
    if versions := _VERSION.findall(offer.location[shared:]):
        labels = [build.location[shared:], build.member]
        labels += build.release.plain_versions() if build.release else ()
        if all(_mentions(" ".join([source.name, *labels]), version) for version in versions):
            return Evidence.SAME_VERSION
        if not is_mapped or any(map(_VERSION.search, labels)):
            return Evidence.NONE
    # As on disk, a file that is newer than the build may have been edited since.
    is_doubtful = offer.mtime > build.mtime or source.name.startswith(_SYSTEM_DIRECTORIES)
    return Evidence.SUPPLIED if is_mapped or not is_doubtful else Evidence.NONE


def _mentions(text: str, version: str) -> bool:
    return re.search(rf"(?:^|[-_/: ])v?{re.escape(version)}(?!\.?\d)", text) is not None
