"""Downloads and verifies one suite of an apt repository.

The signature vouches for the Release file, that file for the lists of packages, and each list for
its packages.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from indexer.base.limits import Limits
from indexer.network.failures import NetworkError, NoSuchFileError
from indexer.network.http import HttpClient, Validators
from indexer.repositories.apt.lists import SUFFIXES, read_list
from indexer.repositories.apt.release_file import (
    ListedIndex,
    ReleaseFile,
    check_expiry,
    list_path,
    without_signature,
)
from indexer.repositories.apt.source import SOURCE, AptSource
from indexer.repositories.downloading import download_listed
from indexer.repositories.failures import blaming, may_be_absent
from indexer.repositories.model import (
    NewIndex,
    OfferedPackage,
    RenewedIndex,
    RepositoryFile,
)
from indexer.repositories.openpgp import Keyring

_LARGEST_RELEASE = 16 << 20  # Debian's has 150 KB.
_LARGEST_LIST = 2 << 30  # For a list whose size nothing states. Debian's largest has 50 MB.


class _State(msgspec.Struct, frozen=True):
    """What the last refresh accepted."""

    lists: str = ""  # a digest of the lists that were read
    release_name: str = ""  # InRelease or Release
    validators: Validators | None = None
    date: float | None = None
    expiry: float | None = None

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class _SignedRelease(NamedTuple):
    name: str
    text: bytes
    validators: Validators


class _DownloadedList(NamedTuple):
    url: str
    file: Path
    largest: int  # once it is decompressed
    has_sources: bool


@dataclass(frozen=True)
class _AptIndex:
    state: str
    valid_until: float | None
    lists: list[_DownloadedList]
    architectures: frozenset[str] | None  # None is for all that the lists have

    def packages(self, limits: Limits) -> Iterator[OfferedPackage]:
        # A package that suits every architecture may be in the list of each.
        shared: set[tuple[RepositoryFile, ...]] = set()
        for url, file, largest, has_sources in self.lists:
            with blaming(url):
                for package in read_list(file, largest, has_sources, limits):
                    architecture = package.release.architecture
                    if architecture == "all":
                        if package.files not in shared:
                            shared.add(package.files)
                            yield package
                    elif self.architectures is None or architecture in self.architectures:
                        yield package


class AptRepository:
    def __init__(self, source: AptSource, keyring: Keyring | None, http: HttpClient) -> None:
        """`keyring` is None for a repository that was declared as trusted."""
        self.source = source
        self._keyring = keyring
        self._http = http

    @property
    def name(self) -> str:
        return f"{self.url} {self.source.suite}"

    @property
    def url(self) -> str:
        return self.source.url

    @property
    def is_verified(self) -> bool:
        return self._keyring is not None

    @property
    def keys_digest(self) -> str:
        certificates = sorted(self._keyring.certificates) if self._keyring else []
        # Nodes may keep the same keys under different paths.
        options = replace(self.source.options, signed_by=None)
        return _digest([certificates, options, sorted(self.source.choices)])

    def refresh(self, state: str | None, scratch: Path) -> NewIndex | RenewedIndex | None:
        known = msgspec.json.decode(state, type=_State) if state else _State()
        with blaming(self.name):
            try:
                signed = self._changed_release(known)
            except NetworkError as error:
                if self._keyring or not may_be_absent(error):
                    raise
                return self._refresh_without_release(known, scratch)
        with blaming(self._suite_url(signed.name if signed else known.release_name)):
            if signed is None:
                check_expiry(known.expiry)
                return None
            return self._refresh_from(signed, known, scratch)

    def download(self, file: RepositoryFile, target: Path) -> None:
        with blaming(self.name):
            download_listed(self._http, f"{self.url}/{quote(file.path)}", file, target)

    def check_package(self, package: OfferedPackage, downloaded: Path) -> None:
        """A Debian package has no signature of its own: the index vouches for it."""

    def _changed_release(self, known: _State) -> _SignedRelease | None:
        """The verified Release file, or None if the server says that it is as before."""
        # The file that was found last time is asked for first, which makes one request enough.
        names = sorted(["InRelease", "Release"], key=lambda name: name != known.release_name)
        absences = []
        for name in names:
            try:
                return self._read_release(name, known)
            except NetworkError as error:
                if not may_be_absent(error):
                    raise
                absences.append(error)
        raise absences[-1]

    def _read_release(self, name: str, known: _State) -> _SignedRelease | None:
        url = self._suite_url(name)
        validators = known.validators if name == known.release_name else None
        document = self._http.read_changed(url, _LARGEST_RELEASE, validators)
        if document is None:
            return None
        text = document.content
        if self._keyring is None:
            text = without_signature(text)
        elif name == "InRelease":
            with blaming(url):
                text = self._keyring.verify_clear(text)
        else:
            signature = self._detached_signature(f"{url}.gpg")
            with blaming(url):
                self._keyring.verify_detached(text, signature)
        return _SignedRelease(name, text, document.validators)

    def _detached_signature(self, url: str) -> bytes:
        try:
            return self._http.read(url, _LARGEST_RELEASE)
        except NetworkError as error:
            if not may_be_absent(error):
                raise
            raise NoSuchFileError(
                url,
                f"{error.cause}, and without it or InRelease the repository is not signed."
                " To use it all the same, declare it with trusted=yes",
            ) from None

    def _refresh_from(
        self, signed: _SignedRelease, known: _State, scratch: Path
    ) -> NewIndex | RenewedIndex | None:
        release, options = ReleaseFile(signed.text), self.source.options
        if self._keyring and not self.source.is_flat:
            release.check_suite(self.source.suite)
        release.check_date(options, known.date)
        expiry = release.expiry(options)
        check_expiry(expiry)
        indexes = release.indexes(self.source)
        lists = _digest({path: index.checksum for path, index in indexes.items()})
        state = _State(lists, signed.name, signed.validators, release.date, expiry)
        if lists == known.lists:
            return None if state == known else RenewedIndex(state.encode(), expiry)
        by_hash = options.by_hash == "force" or (release.has_by_hash and options.by_hash != "no")
        downloaded = [
            self._download_list(path, index, by_hash, scratch)
            for path, index in indexes.items()
            if not (index.plain and index.plain.size == 0)
        ]
        return self._index(state, downloaded)

    def _download_list(
        self, path: str, index: ListedIndex, by_hash: bool, scratch: Path
    ) -> _DownloadedList:
        """Release may name compressions that the server lacks, as Debian's names the plain file."""
        absences = []
        for file in index.files:
            places = [_by_hash_path(file), file.path] if by_hash else [file.path]
            for url in map(self._suite_url, places):
                target = _scratch_file(scratch, file.path)
                try:
                    download_listed(self._http, url, file, target)
                except NetworkError as error:
                    if not may_be_absent(error):
                        raise
                    absences.append(error)
                else:
                    largest = index.plain.size if index.plain else _LARGEST_LIST
                    shown = self._suite_url(file.path)
                    return _DownloadedList(shown, target, largest, path.endswith("Sources"))
        raise NetworkError(self._suite_url(index.files[0].path), absences[0].cause)

    def _refresh_without_release(self, known: _State, scratch: Path) -> NewIndex | None:
        """dpkg-scanpackages makes only a list, which apt accepts from a trusted repository."""
        paths = sorted({list_path(choice) for choice in self.source.choices})
        downloaded = [self._download_unlisted(path, scratch) for path in paths]
        checksums = {}
        for url, file, *_ in downloaded:
            with file.open("rb") as content:
                checksums[url] = hashlib.file_digest(content, "sha256").hexdigest()
        state = _State(_digest(checksums), date=known.date)
        return None if state.lists == known.lists else self._index(state, downloaded)

    def _download_unlisted(self, path: str, scratch: Path) -> _DownloadedList:
        for suffix in SUFFIXES:
            url, target = self._suite_url(path + suffix), _scratch_file(scratch, path + suffix)
            try:
                self._http.download(url, target, _LARGEST_LIST)
                return _DownloadedList(url, target, _LARGEST_LIST, path.endswith("Sources"))
            except NetworkError as error:
                if not suffix or not may_be_absent(error):
                    raise NetworkError(url, f"{error.cause}; no Release file was found") from None
        raise AssertionError("the last suffix is the empty one")

    def _index(self, state: _State, lists: list[_DownloadedList]) -> NewIndex:
        return _AptIndex(state.encode(), state.expiry, lists, self._kept_architectures())

    def _kept_architectures(self) -> frozenset[str] | None:
        """A flat repository has one list for all architectures, which `arch=` narrows."""
        wanted = frozenset(choice.architecture for choice in self.source.choices)
        return wanted | {SOURCE} if self.source.is_flat and "" not in wanted else None

    def _suite_url(self, path: str) -> str:
        return f"{self.url}/{quote(self.source.directory + path, safe='/:%')}"


def _by_hash_path(file: RepositoryFile) -> str:
    algorithm, _, digest = file.checksum.partition(":")
    directory, slash, _ = file.path.rpartition("/")
    return f"{directory}{slash}by-hash/{algorithm.upper()}/{digest}"


def _scratch_file(scratch: Path, path: str) -> Path:
    return scratch / quote(path, safe="")


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
