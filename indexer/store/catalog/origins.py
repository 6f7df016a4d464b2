"""Where a stored file was found, and how the catalog's columns record that."""

import functools
import os
import re
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Any, Self

import msgspec

from indexer.base.errors import StoreError
from indexer.base.release import Release, ReleaseFormat, infer_release

UPLOAD_PREFIX = "upload:"
# `path` and `member` have the spelling that users see and search for. The last three columns are
# NULL in rows of schema 1.
ORIGIN_COLUMNS = "path, member, mtime, kind, members, package_release"
_LATEST_TIME = 1 << 37  # an HTTP date has four digits for the year
# All the files of a package share one object, which matters when a scan has thousands.
_decode_release = functools.lru_cache(256)(msgspec.json.Decoder(Release).decode)


class Trust(IntEnum):
    """Any file can claim any build-id, so of two that claim one, the more trusted answers."""

    UPSTREAM = 1
    UPLOADED = 2
    SCANNED = 3


class OriginKind(StrEnum):
    SCAN = "scan"
    UPLOAD = "upload"
    UPSTREAM = "upstream"
    REPOSITORY = "repository"
    UNSIGNED_REPOSITORY = "unsigned_repository"  # one that was declared with [trusted=yes]
    IMAGE = "image"

    @property
    def trust(self) -> Trust:
        return _TRUST[self]


_TRUST = {
    OriginKind.SCAN: Trust.SCANNED,
    OriginKind.UPLOAD: Trust.UPLOADED,
    OriginKind.UPSTREAM: Trust.UPSTREAM,
    OriginKind.REPOSITORY: Trust.SCANNED,
    OriginKind.UNSIGNED_REPOSITORY: Trust.UPSTREAM,
    OriginKind.IMAGE: Trust.SCANNED,
}


class FileOrigin(msgspec.Struct, frozen=True):
    kind: OriginKind
    location: str  # of the outermost file: a path, an upload's name or a URL
    mtime: int  # the file's own time, which for a member is the one in its archive
    # The name in each enclosing archive, outermost first. Empty for a loose file.
    members: tuple[str, ...] = ()
    release: Release | None = None  # of the innermost package around the file

    @property
    def path(self) -> str:
        """The location as users see it, such as `/srv/a.deb` or `upload:a.deb`."""
        return UPLOAD_PREFIX + self.location if self.kind is OriginKind.UPLOAD else self.location

    @property
    def member(self) -> str:
        """The members as users see them, such as `/a.deb!/usr/bin/a`."""
        return spell_members(self.members)

    @property
    def innermost_path(self) -> str:
        return self.members[-1] if self.members else self.path

    @property
    def package(self) -> Release | None:
        """The release, unless it is that of a container image."""
        return None if self.image_label else self.release

    @property
    def image(self) -> str | None:
        """The container image that has the file, as `NAME:TAG`."""
        return self.release.image if self.release else None

    @property
    def image_label(self) -> str | None:
        """Like `image`, but only `NAME` for a file that a later layer of the image hides."""
        if self.release is None or self.release.format is not ReleaseFormat.IMAGE:
            return None
        return self.release.image or self.release.name

    def is_related_to(self, other: Self) -> bool:
        """Whether the two came in packages that were built from the same sources."""
        if self.release and other.release:
            return self.release.shares_sources_with(other.release)
        return self.path == other.path

    def families(self) -> list[bytes]:
        """The values of the column `family` in rows that may be related. The first is its own."""
        return self.release.version_keys() if self.release else [os.fsencode(self.path)]

    def as_row(self) -> tuple[object, ...]:
        """The values of ORIGIN_COLUMNS."""
        return (
            *(os.fsencode(self.path), os.fsencode(self.member)),
            min(max(self.mtime, 0), _LATEST_TIME),
            *(self.kind.value, os.fsencode("\0".join(self.members))),
            self.release and msgspec.json.encode(self.release).decode(),
        )


def spell_members(members: Sequence[str]) -> str:
    return "!".join(members)


def origin_of_row(row: Sequence[Any]) -> FileOrigin:
    """Takes the values of ORIGIN_COLUMNS."""
    path, member, mtime, kind, members, release = row
    if kind is None:
        return _origin_of_schema_1(os.fsdecode(path), os.fsdecode(member), mtime)
    location = os.fsdecode(path).removeprefix(UPLOAD_PREFIX)
    names = tuple(os.fsdecode(members).split("\0")) if members else ()
    try:
        return FileOrigin(
            OriginKind(kind), location, mtime, names, release and _decode_release(release)
        )
    except (ValueError, msgspec.DecodeError) as error:  # SQLite keeps no checksums
        raise StoreError(f"a row of origins in the catalog is damaged: {error}") from error


def _origin_of_schema_1(path: str, member: str, mtime: int) -> FileOrigin:
    """Such rows are interpreted as they are read, so that an upgrade need not rewrite them."""
    location = path.removeprefix(UPLOAD_PREFIX)
    if location != path:
        kind = OriginKind.UPLOAD
    else:
        kind = OriginKind.SCAN if path.startswith("/") else OriginKind.UPSTREAM
    members = tuple(re.split("!(?=/)", member)) if member else ()  # each name starts with a slash
    innermost_first = reversed((location, *members)[:-1])
    release = next(filter(None, map(infer_release, innermost_first)), None)
    return FileOrigin(kind, location, mtime, members, release)
