"""Downloads and verifies an rpm repository.

A signature on repomd.xml vouches for the list of packages, and that list for each package. Many
repositories sign only their packages, and then each of those is checked when it is fetched.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.network.failures import NetworkError
from indexer.network.http import HttpClient, Validators
from indexer.repositories.downloading import download_listed
from indexer.repositories.failures import blaming, may_be_absent
from indexer.repositories.index_files import decompressed
from indexer.repositories.model import (
    NewIndex,
    OfferedPackage,
    RenewedIndex,
    RepositoryError,
    RepositoryFile,
)
from indexer.repositories.openpgp import Keyring
from indexer.repositories.rpm.mirrors import Mirror, Mirrors
from indexer.repositories.rpm.package_signature import check_rpm
from indexer.repositories.rpm.primary import read_primary
from indexer.repositories.rpm.repomd import REPOMD, is_strong, parse_repomd

T = TypeVar("T")

_LARGEST_REPOMD = 1 << 20
_DAY = 24 * 3600


class _RpmState(msgspec.Struct, frozen=True):
    """What the last refresh accepted."""

    mirror: str = ""  # a digest of the URL that `validators` are good for
    validators: Validators | None = None
    repomd: str = ""  # its SHA-256
    primary: str = ""  # its checksum
    age: tuple[int, int] = (0, 0)
    is_signed: bool = False


@dataclass(frozen=True)
class _RpmIndex:
    state: str
    subject: str
    primary: Path
    open_size: int
    is_signed: bool
    valid_until: float | None = None  # repomd.xml has no way to state one

    def packages(self, limits: Limits) -> Iterator[OfferedPackage]:
        with blaming(self.subject):
            content = decompressed(self.primary, limits)
            yield from read_primary(content, self.open_size, self.is_signed)


@dataclass(frozen=True)
class RpmRepository:
    name: str
    url: str
    mirrors: Mirrors
    http: HttpClient
    keyring: Keyring | None  # None if it was declared as trusted
    # Whether repomd.xml must be signed or is not checked. None checks a signature if there is one.
    checks_index: bool | None

    @property
    def is_verified(self) -> bool:
        return self.keyring is not None

    @property
    def keys_digest(self) -> str:
        keys = self.keyring and sorted(self.keyring.certificates)
        return _sha256(msgspec.json.encode([keys, self.checks_index]))

    def refresh(self, state: str | None, scratch: Path) -> NewIndex | RenewedIndex | None:
        known = msgspec.json.decode(state, type=_RpmState) if state else _RpmState()
        return self._from_any(lambda mirror: self._refresh(mirror, known, scratch), afresh=True)

    def download(self, file: RepositoryFile, target: Path) -> None:
        def download_from(mirror: Mirror) -> None:
            download_listed(self.http, self._url_of(file, mirror), file, target)

        self._from_any(download_from)

    def check_package(self, package: OfferedPackage, downloaded: Path) -> None:
        if self.keyring and not package.has_signed_checksum:
            with blaming(f"{self.name}: {package.files[0].path}"):
                check_rpm(downloaded, package.release, self.keyring)

    def _from_any(self, attempt: Callable[[Mirror], T], *, afresh: bool = False) -> T:
        """If every mirror fails, the error is that of the first."""
        failures = []
        try:
            for mirror in self.mirrors.in_order(afresh=afresh):
                try:
                    with blaming(self.name):
                        return attempt(mirror)
                except RepositoryError as error:
                    failures.append(error)
        except RepositoryError as error:
            failures.append(error)
        if len(failures) > 1:
            raise RepositoryError(f"{failures[0]} (and {len(failures) - 1} more mirrors failed)")
        raise failures[0]

    def _refresh(
        self, mirror: Mirror, known: _RpmState, scratch: Path
    ) -> NewIndex | RenewedIndex | None:
        if mirror.digests[:1] == (known.repomd,):
            return None
        url = mirror.url_of(REPOMD)
        place = _sha256(url.encode())
        validators = known.validators if place == known.mirror else None
        document = self.http.read_changed(url, _LARGEST_REPOMD, validators)
        if document is None:
            return None
        digest = _sha256(document.content)
        if digest == known.repomd:
            state = msgspec.structs.replace(known, mirror=place, validators=document.validators)
            return None if state == known else RenewedIndex(_encode(state), None)
        with blaming(url.partition("?")[0]):
            mirror.check_repomd(document.content)
            is_signed = self._verify(mirror, document.content, known.is_signed)
            repomd = parse_repomd(document.content)
            if repomd.age < known.age:
                raise MalformedError("it is older than the one that was read before")
        # One index with a date in the far future must not get all its successors refused.
        age = min(repomd.age, (int(time.time()) + _DAY, 0))
        primary = repomd.primary
        state = _RpmState(place, document.validators, digest, primary.checksum, age, is_signed)
        if (state.primary, is_signed) == (known.primary, known.is_signed):
            return RenewedIndex(_encode(state), None)
        url, target = self._url_of(primary, mirror), scratch / "primary"
        self.http.download(url, target, primary.size, primary.checksum)
        is_signed = is_signed and is_strong(primary.checksum)
        return _RpmIndex(_encode(state), url.partition("?")[0], target, repomd.open_size, is_signed)

    def _verify(self, mirror: Mirror, repomd: bytes, was_signed: bool) -> bool:
        """Returns whether repomd.xml is signed."""
        if self.keyring is None or self.checks_index is False:
            return False
        try:
            signature = self.http.read(mirror.url_of(f"{REPOMD}.asc"), _LARGEST_REPOMD)
        except NetworkError as error:
            if not may_be_absent(error):
                raise
            if self.checks_index or was_signed:
                raise MalformedError(
                    f"{'it' if self.checks_index else 'it used to be signed, but now'} has no"
                    " repomd.xml.asc. To check the signature of each package instead, declare"
                    " the repository with gpgcheck=1 and repo_gpgcheck=0"
                ) from None
            return False
        self.keyring.verify_detached(repomd, signature)
        return True

    def _url_of(self, file: RepositoryFile, mirror: Mirror) -> str:
        if ":/" not in file.path:
            return mirror.url_of(file.path)
        if file.path.startswith("file:") and not mirror.url.startswith("file:"):
            raise MalformedError("its index names a local file, which a remote repository may not")
        return file.path


def _encode(state: _RpmState) -> str:
    return msgspec.json.encode(state).decode()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
