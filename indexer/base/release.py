"""Which package a file was shipped in, and which packages were built from the same sources."""

import functools
import os
import re
from enum import StrEnum
from urllib.parse import unquote

import msgspec

from indexer.base.text import path_text


class ReleaseFormat(StrEnum):
    DEB = "deb"
    RPM = "rpm"
    PACMAN = "pacman"
    IMAGE = "image"


class Release(msgspec.Struct, frozen=True):
    """Versions are spelled as the package manager prints them, such as `1:2.36-9+b1`.

    A container image's version is its tag. Since a tag can move, its `source_version` is the digest
    that the tag stood for, and only files with the same digest share their sources.
    """

    format: ReleaseFormat
    name: str
    version: str
    architecture: str
    # The source package. Both are "" in a release that was inferred from a file name.
    source_name: str = ""
    source_version: str = ""

    def shares_sources_with(self, other: "Release") -> bool:
        """Where either source package is unknown, only the versions can be compared."""
        if self.format != other.format:
            return False
        if self.source_name and other.source_name:
            return self._source() == other._source()
        return self.has_version_of(other)

    def has_version_of(self, other: "Release") -> bool:
        return not self.plain_versions().isdisjoint(other.plain_versions())

    def is_same_rebuild(self, other: "Release") -> bool:
        """Whether both versions end in the same +b1, +b2 and so on, or in none."""
        return _BINARY_REBUILD.findall(self.version) == _BINARY_REBUILD.findall(other.version)

    def may_be_another_version_of(self, other: "Release") -> bool:
        """Whether the versions differ, unless the two are known to come from different sources."""
        if self.source_name and other.source_name:
            (name, version), (other_name, other_version) = self._source(), other._source()
            return name == other_name and version != other_version
        return not self.has_version_of(other)

    def plain_versions(self) -> set[str]:
        """The package's version and its source's, without an epoch or a rebuild's suffix."""
        if self.format is ReleaseFormat.IMAGE:
            return set()  # unrelated images have the same tags, such as "latest" and "1.0"
        return {_plain(self.version), _plain(self.source_version or self.version)}

    def version_keys(self) -> list[bytes]:
        """The keys under which the catalog may list packages that share this one's sources.

        A package is listed under the first key. The others find rows of schema 1, whose key is
        the part of the package's file name that has the version. Unrelated packages can have the
        same key, so `shares_sources_with` has the last word.
        """
        if self.format is ReleaseFormat.IMAGE:
            return [IMAGE_KEY_START + os.fsencode(f"{self.version}@{self.source_version}")]
        versions = []
        for version in filter(None, (self.source_version, self.version)):
            # Debian's file names leave the epoch out, but apt saves a package with it, escaped.
            escaped = version.replace(":", "%3a")
            versions += [_plain(version), _EPOCH.sub("", version), version, escaped]
        template = _VERSION_KEYS[self.format]
        return [os.fsencode(template.format(v, self.architecture)) for v in dict.fromkeys(versions)]

    @property
    def image(self) -> str | None:
        """`NAME:TAG`, or `NAME@DIGEST` for an image without a tag. None for a package."""
        # A file that a later layer hides has no version, since it is in no container of the image.
        if self.format is not ReleaseFormat.IMAGE or not self.version:
            return None
        return f"{self.name}{'@' if ':' in self.version else ':'}{self.version}"

    def _source(self) -> tuple[str, str]:
        # A hand-made package often names no source package, and so counts as its own. Without
        # their suffixes, shop-dbg and shop-src still belong together.
        return _ROLE_SUFFIX.sub("", self.source_name), _plain(self.source_version)


IMAGE_KEY_START = b":"  # no package's key starts with this

_EPOCH = re.compile(r"^\d+:")
_BINARY_REBUILD = re.compile(r"\+b\d+$")  # Debian's binNMU, which builds the same sources again
_ROLE_SUFFIX = re.compile(r"-(dbg|dbgsym|debug|debuginfo|debugsource|src|sources?|dev|devel)$")
_VERSION_KEYS = {
    ReleaseFormat.DEB: "_{}",
    ReleaseFormat.RPM: "-{}.{}.rpm",
    ReleaseFormat.PACMAN: "-{}-{}.pkg",
}
# The groups are the name, the version and the architecture.
_FILE_NAMES = {
    ReleaseFormat.DEB: re.compile(r"(.+)_([^_]+)_([^_]+)\.[du]?deb"),
    ReleaseFormat.RPM: re.compile(r"(.+)-([^-]+-[^-]+)\.([^-.]+)\.rpm"),
    ReleaseFormat.PACMAN: re.compile(r"(.+)-([^-]+-[^-]+)-([^-]+)\.pkg\.tar(?:\.\w+)?"),
}


@functools.lru_cache(256)
def infer_release(path: str) -> Release | None:
    """What a package's file name suggests, for when its metadata cannot be read."""
    file_name = os.path.basename(path)
    for release_format, pattern in _FILE_NAMES.items():
        if match := pattern.fullmatch(file_name):
            name, version, architecture = map(path_text, match.groups())
            return Release(release_format, name, unquote(version), architecture)
    return None


def _plain(version: str) -> str:
    return _BINARY_REBUILD.sub("", _EPOCH.sub("", version))
