"""What is known of one file before any server is asked."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.release import Release
from indexer.elf.ids import read_content_id
from indexer.elf.local import open_elf, sha256_of_file
from indexer.elf.pclntab import GO_TABLE_SECTIONS
from symserver.doctor.root import Root
from symserver.local_files.local_file import LocalFile, read_local_file
from symserver.wire.inventory.fetching import WantedBuild

_SEARCHED_BYTES = 32 << 20


@dataclass
class Specimen:
    name: str  # its path under `root`
    root: Root
    file: LocalFile
    has_code: bool  # false for a separate debug file
    is_go: bool
    on_disk: str | None = None  # "deleted" or "replaced", if so since a process loaded it
    # The package that has this path now. If the file was replaced, it was of another version.
    owner: Release | None = None
    # Only a file with no build-id has these. Its SHA-256 shows whether the stored file is this one.
    content_id: str | None = None
    sha256: str | None = None

    @property
    def stored_id(self) -> str:
        """The id that a store keeps it under, or "" if it keeps no such file."""
        return self.file.build_id or self.content_id or ""

    @property
    def release(self) -> Release | None:
        return None if self.on_disk else self.owner

    @property
    def has_only_go_id(self) -> bool:
        return "/" in (self.file.build_id or "")

    def find_language(self) -> str:
        """Returns "go" or "rust", which need advice of their own, and otherwise "". It may read
        much of the file."""
        if self.is_go:
            return "go"
        return "rust" if _is_rust(self.file.path) else ""

    def as_wanted(self) -> WantedBuild | None:
        if self.file.build_id is None:
            return WantedBuild(self.content_id) if self.content_id else None
        if (release := self.release) is None:
            return WantedBuild(self.file.build_id)
        return WantedBuild(self.file.build_id, release.name, release.version, release.architecture)


class UnreadableFile(NamedTuple):
    name: str
    root: Root
    cause: str
    on_disk: str | None = None


def read_specimen(path: str, root: Root, name: str, on_disk: str | None = None) -> Specimen:
    """`path` is where the file can be opened. Raises OSError or MalformedError."""
    file = read_local_file(path, root.directory, name)
    with open_elf(path) as elf:
        has_code = not elf.sections or any(s.is_code and s.has_content for s in elf.sections)
        is_go = any(map(elf.section, GO_TABLE_SECTIONS))
        content_id = None if file.build_id else read_content_id(elf)
    sha256 = sha256_of_file(path) if content_id else None
    return Specimen(name, root, file, has_code, is_go, on_disk, None, content_id, sha256)


def _is_rust(path: str) -> bool:
    with contextlib.suppress(OSError, MalformedError), open_elf(path) as elf:
        # Panic messages name the standard library's sources, also in a stripped file.
        for name, mark in ((".comment", b"rustc version"), (".rodata", b"/rustc/")):
            section = elf.section(name)
            if section and mark in elf.stored(section).read(0, min(section.size, _SEARCHED_BYTES)):
                return True
    return False
