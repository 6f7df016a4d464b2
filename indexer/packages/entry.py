"""What every archive reader yields."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from indexer.base.errors import MalformedError
from indexer.base.release import Release
from indexer.packages.stream import Chunk


@dataclass(frozen=True)
class ArchiveEntry:
    """A regular file in an archive. Its chunks can be read until the next entry is taken."""

    name: str
    mtime: int
    size: int
    chunks: Iterator[Chunk]


@dataclass(frozen=True)
class UnreadableEntry:
    """A file that a sound archive holds in a form that we cannot read."""

    name: str
    error: MalformedError


# What a reader yields. A package's `Release` may come before or after its files.
ArchiveItem: TypeAlias = ArchiveEntry | UnreadableEntry | Release


def normalize_name(name: bytes | str) -> str:
    """Spell './usr/x', 'usr//x' and '../usr/x' as '/usr/x', without asking the file system."""
    text = os.fsdecode(name).partition("\0")[0]
    return posixpath.normpath("/" + text.lstrip("/"))
