"""Tells whether the file that is at a path now can be the one that a process had mapped."""

import contextlib
import fcntl
import os
import stat
import struct
from collections import defaultdict
from typing import NamedTuple

from indexer.base.source import ByteSource

# The kernel adds this to the path of a mapped file that has since been deleted or replaced.
DELETED_SUFFIX = " (deleted)"
_FS_IOC_GETVERSION = 0x80007601 | struct.calcsize("l") << 16


class Inode(NamedTuple):
    major: int
    minor: int
    number: int
    generation: int  # tells apart the files that have had one number; 0 if it is not known


class RecordedFiles:
    """What an input shows of the files that were mapped, apart from their ids and addresses.

    It can only rule a local file out. A file that passes must still fit the input's addresses.
    """

    def __init__(self) -> None:
        self.written_at: float | None = None  # the time of the input's own file
        self.named_by_user: set[str] = set()
        self.deleted: set[str] = set()
        self.without_id: set[str] = set()  # the paths of files whose headers show no build-id
        # By path: why the file there is another, and what an id that led to no build has shown.
        self.objections: dict[str, str] = {}
        self.id_notes: dict[str, str] = {}
        self.inodes = defaultdict[str, set[Inode]](set)
        # For each path, the parts that the input holds a copy of, by their offsets in the file.
        self.copies = defaultdict[str, dict[int, ByteSource]](dict)

    def note_input(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            self.written_at = status.st_mtime

    def objection(self, path: str) -> str | None:
        """Says why the regular file at this path is another than the one that ran, if it is."""
        if path in self.named_by_user:
            return None
        if path in self.objections:
            return self.objections[path]
        if path in self.deleted:
            return "the one that ran had been deleted"
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                return self._objection(path, file.fileno())
        except OSError:
            return "it cannot be read"

    def _objection(self, path: str, descriptor: int) -> str | None:
        status = os.fstat(descriptor)
        if self.written_at is not None and status.st_mtime > self.written_at:
            return "it was changed after the input was written"
        if any(_is_another_inode(each, descriptor) for each in self.inodes.get(path, ())):
            return "the one that ran had another inode"
        for offset, copy in self.copies.get(path, {}).items():
            # A mapping's last page reaches past the end of the file, and has zeros there.
            ours = os.pread(descriptor, copy.size, offset).ljust(copy.size, b"\0")
            if ours != copy.read(0, copy.size):
                return "it differs from the pages that the core holds"
        return None


def _is_another_inode(recorded: Inode, descriptor: int) -> bool:
    """On another device the number means nothing: this may be a copy, or a container's view."""
    status = os.fstat(descriptor)
    if (recorded.major, recorded.minor) != (os.major(status.st_dev), os.minor(status.st_dev)):
        return False
    generation = 0
    with contextlib.suppress(OSError):  # many file systems keep no generation
        [generation] = struct.unpack_from(
            "I", fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))
        )
    is_reused = bool(generation and recorded.generation) and generation != recorded.generation
    return recorded.number != status.st_ino or is_reused
