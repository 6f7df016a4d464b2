"""What a repository offers, in the same terms for apt and rpm."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Protocol

import msgspec

from indexer.base.errors import UpstreamError
from indexer.base.limits import Limits
from indexer.base.release import Release


class RepositoryError(UpstreamError):
    """A repository is down, corrupt or not to be trusted. What was asked for may still exist."""


class PackageKind(StrEnum):
    BINARY = "binary"  # debug packages and rpm's -debugsource packages are of this kind too
    SOURCE = "source"  # a .dsc with its archives, or a source rpm


class RepositoryFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str  # below the repository's URL, or a whole URL where an rpm index has an xml:base
    size: int
    checksum: str  # the algorithm as hashlib names it, a colon and the digest in hex


class OfferedPackage(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A package that an index lists, and that need not have been downloaded."""

    kind: PackageKind
    release: Release
    files: tuple[RepositoryFile, ...]  # one, except in a Debian source package: its .dsc is first
    build_ids: tuple[str, ...] = ()  # those whose debug files it has, if the index says
    executable_ids: tuple[str, ...] = ()  # those whose executables it has; only rpm says
    # For a debug package, the packages whose files it describes, if the index says.
    describes: tuple[str, ...] = ()
    # Whether a signed index vouches for an rpm, so that it needs no signature of its own.
    has_signed_checksum: bool = False


class NewIndex(Protocol):
    """A verified index that differs from the one that was read before."""

    @property
    def state(self) -> str:
        """What the next refresh needs to ask only for changes, and to refuse an older index."""

    @property
    def valid_until(self) -> float | None:
        """The Unix time after which the index must not be used, if it states one."""

    def packages(self, limits: Limits) -> Iterator[OfferedPackage]:
        """Reads them one at a time. Raises RepositoryError if the index is malformed."""


class RenewedIndex(msgspec.Struct, frozen=True):
    """A verified index that was signed or dated anew, and lists the same packages as before."""

    state: str
    valid_until: float | None


class Repository(Protocol):
    """Calls block, and raise RepositoryError. A repository is pickled for the worker processes."""

    @property
    def name(self) -> str:
        """How users see it. It has no credentials, and is the same on every node."""

    @property
    def url(self) -> str:
        """What the paths of its files are below, without credentials or a final slash."""

    @property
    def is_verified(self) -> bool:
        """False if it was declared as trusted, so that no signature is checked."""

    @property
    def keys_digest(self) -> str:
        """Changes whenever the accepted keys do, or what is read of the index. An index is kept
        under this and the name, so that one which other keys verified is never used."""

    def refresh(self, state: str | None, scratch: Path) -> NewIndex | RenewedIndex | None:
        """Downloads and verifies the index, or returns None if it is as `state` describes."""

    def download(self, file: RepositoryFile, target: Path) -> None:
        """Returns only once `target` has the size and checksum that the index gave."""

    def check_package(self, package: OfferedPackage, downloaded: Path) -> None:
        """Checks the package's own signature, where the index has none. Call it in a worker."""
