"""The rows of the catalog."""

import os
import re
from enum import IntEnum

import msgspec

from indexer.elf.identity import FileFacts
from indexer.store.catalog.database import LONGEST_PATH


class Trust(IntEnum):
    """How a file arrived. A build-id is only a claim, so the more trusted file wins."""

    UPSTREAM = 1
    UPLOADED = 2
    SCANNED = 3


class FileOrigin(msgspec.Struct, frozen=True):
    path: str
    member: str  # inside the package at `path`; "" for a loose file
    mtime: int


class StoredFile(msgspec.Struct, frozen=True):
    digest: str
    size: int
    stored_size: int
    trust: int
    facts: FileFacts
    origin: FileOrigin  # read back, it is the first of the file's origins


class StoredSource(msgspec.Struct, frozen=True):
    digest: str
    size: int
    stored_size: int
    trust: int
    origin: FileOrigin
    name: str  # as `source_key` spells it

    @property
    def has_usable_name(self) -> bool:
        return len(self.name.encode()) <= LONGEST_PATH

    def as_row(self) -> tuple[object, ...]:
        path, member = os.fsencode(self.origin.path), os.fsencode(self.origin.member)
        sizes = self.size, self.stored_size
        return self.digest, *sizes, self.trust, path, member, self.origin.mtime, self.name


class Offer(msgspec.Struct, frozen=True):
    source: StoredSource
    # It came with a build, from that build's tree. Another build may have had another text there.
    is_private: bool


def family_of(package: str) -> bytes:
    """The same for a debug package and its sources: `-1.0-1.x86_64.rpm`, or `_1.0-1`."""
    name = os.path.basename(package)
    match = re.search(r"-[^-]+-[^-]+\.rpm$|_[^_]+(?=_[^_]+\.d?deb$)|-[^-]+-[^-]+-[^-]+\.pkg", name)
    return os.fsencode(match[0] if match else package)


class Visit(msgspec.Struct, frozen=True):
    """What the indexer last saw at a path."""

    path: str
    fingerprint: str
    error: str | None = None
    retry: bool = False  # read it again even if it is unchanged


class ScanRecord(msgspec.Struct, frozen=True):
    finished_at: int
    seconds: float
    failed: int


class Totals(msgspec.Struct, frozen=True):
    builds: int
    builds_with_dwarf: int
    files: int
    size: int
    stored_size: int
