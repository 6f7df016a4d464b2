"""Descends through containers to their leaves, and decides whose fault an error is.

An error belongs to the outermost layer that is broken. So before a member is blamed, the stream
that carries it is checked, and the blame is held back until every container around it has ended
well. A container that fails takes the place of all the errors found inside it.
"""

import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, TypeAlias

from indexer.base.errors import Error, LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.release import Release
from indexer.elf.file import MAGIC as ELF_MAGIC
from indexer.packages import formats
from indexer.packages.budget import Budget
from indexer.packages.compression import Compression, decode, find_compression
from indexer.packages.deb import read_deb, read_tar_or_ipk
from indexer.packages.entry import ArchiveEntry, ArchiveItem, UnreadableEntry
from indexer.packages.formats import Archive
from indexer.packages.rpm import read_rpm
from indexer.packages.stream import HEAD_SIZE, Chunk, InputFile, Stream
from indexer.packages.visitor import PackageMember, Visitor
from indexer.packages.zip import read_zip

_Errors: TypeAlias = list[tuple[tuple[str, ...], Error]]

# PATH_MAX. Names are kept in memory and in the catalog, and are sent in headers.
_LONGEST_NAME = 4096


def unpack(
    file: BinaryIO,
    name: str,
    visitor: Visitor,
    *,
    limits: Limits,
    scratch: Path,
    threads: int,
    on_progress: Callable[[int], None] | None = None,
) -> dict[tuple[str, ...], Release]:
    """Show `visitor` every leaf of `file`, which is seekable and at offset 0.

    Returns the release of each package that was met, by its `PackageMember.path`.

    A plain file is its own only leaf. Nested zip archives are spooled to `scratch`, xz is decoded
    on `threads` threads, and `on_progress` is told how many of the file's bytes have been read.

    Raises `MalformedError` or `LimitError` if the file itself is at fault, and then nothing that
    was visited can be trusted. `OSError`, and the visitor's other errors, pass through.
    """
    outer = InputFile(file, on_progress)
    budget = Budget(limits, file.seek(0, os.SEEK_END), threads)
    file.seek(0)
    walker = _Walker(visitor, limits, scratch, budget, releases={})
    for path, error in walker.walk(Stream(outer.chunks()), _Node(name, seekable=outer)):
        visitor.discard(path, error)
    return walker.releases


def unpack_entries(
    entries: Iterable[ArchiveEntry], visitor: Visitor, limits: Limits, scratch: Path, budget: Budget
) -> dict[tuple[str, ...], Release]:
    """Like `unpack`, for the files of an archive that the caller reads, such as a layer."""
    walker = _Walker(visitor, limits, scratch, budget, releases={})
    archive = _Node("", depth=1)
    for path, error in [each for entry in entries for each in walker.walk_entry(entry, archive)]:
        visitor.discard(path, error)
    return walker.releases


@dataclass(frozen=True)
class _Node:
    """Where a stream was found, and what is known about it."""

    name: str
    path: tuple[str, ...] = ()
    mtime: int | None = None
    size: int | None = None
    # How many containers enclose the stream. A compressed archive counts as one.
    depth: int = 0
    is_decompressed: bool = False
    # The file that holds exactly this stream, if there is one.
    seekable: InputFile | None = None


@dataclass(frozen=True)
class _Walker:
    visitor: Visitor
    limits: Limits
    scratch: Path
    budget: Budget
    releases: dict[tuple[str, ...], Release]

    def walk(self, source: Stream, node: _Node) -> _Errors:
        """Visit the leaves in `source`. Returns its members' errors, and raises its own."""
        head = source.peek(HEAD_SIZE)
        # Archives first: a tar starts with a file name, which may look like any magic.
        if archive := formats.find_archive(head, node.name):
            return self._walk_archive(source, archive, node)
        if compression := find_compression(head):
            return self._walk_compressed(source, compression, node)
        if not node.path:
            _check_name(head, node)
        self._visit(source, head, node)
        return []

    def _walk_compressed(self, source: Stream, compression: Compression, node: _Node) -> _Errors:
        node = replace(self._deeper(node), size=None, is_decompressed=True, seekable=None)
        with closing(decode(source, compression, self.budget)) as chunks:
            content = Stream(chunks)
            try:
                content.peek(HEAD_SIZE)
            except MalformedError:
                if _is_worth_reporting(content.buffered(HEAD_SIZE), node.name):
                    raise
                # If an enclosing container is what is damaged, reading on raises its error.
                source.drain()
                return []
            return self.walk(content, node)

    def _walk_archive(self, source: Stream, archive: Archive, node: _Node) -> _Errors:
        if not node.is_decompressed:
            node = self._deeper(node)
        errors: _Errors = []
        with closing(self._entries(source, archive, node)) as entries:
            for entry in entries:
                if isinstance(entry, Release):
                    self.releases[node.path] = entry
                else:
                    errors += self.walk_entry(entry, node)
        return errors

    def _entries(
        self, source: Stream, archive: Archive, node: _Node
    ) -> Generator[ArchiveItem, None, None]:
        match archive:
            case Archive.DEB:
                yield from read_deb(source, self.budget)
            case Archive.RPM:
                yield from read_rpm(source, self.budget)
            case Archive.TAR:
                yield from read_tar_or_ipk(source, node.name, self.budget, node.is_decompressed)
                source.drain()
            case Archive.ZIP if node.seekable is not None:
                yield from read_zip(node.seekable, self.budget)
            case Archive.ZIP:
                with tempfile.TemporaryFile(dir=self.scratch) as spool:
                    spool.writelines(self._bounded(source, node))
                    yield from read_zip(InputFile(spool), self.budget)

    def walk_entry(self, entry: ArchiveEntry | UnreadableEntry, parent: _Node) -> _Errors:
        if len(entry.name) > _LONGEST_NAME:
            error = MalformedError(f"its name is longer than {_LONGEST_NAME} characters")
            return [((*parent.path, f"{entry.name[:64]}..."), error)]
        path = (*parent.path, entry.name)
        if isinstance(entry, UnreadableEntry):
            return [(path, entry.error)]
        source = Stream(entry.chunks)
        try:
            return self.walk(source, _Node(entry.name, path, entry.mtime, entry.size, parent.depth))
        except (MalformedError, LimitError) as error:
            self.budget.check()
            source.check()
            if isinstance(error, MalformedError):
                source.drain()  # A zip keeps a checksum per member, which may explain this.
            # A copy, because the traceback would keep the decoders' buffers alive.
            return [(path, type(error)(*error.args))]

    def _visit(self, source: Stream, head: bytes, node: _Node) -> None:
        content = Stream(self._bounded(source, node))
        self.visitor.visit(PackageMember(node.path, node.mtime, head, iter(content)))
        content.check()
        if content.position:
            content.drain()

    def _bounded(self, source: Stream, node: _Node) -> Iterator[Chunk]:
        limit = self.limits.max_file_size
        for chunk in source:
            if max(source.position, node.size or 0) > limit:
                raise LimitError(f"file is larger than max_file_size ({limit} bytes)")
            yield chunk

    def _deeper(self, node: _Node) -> _Node:
        limit = self.limits.max_archive_depth
        if node.depth >= limit:
            raise LimitError(f"archives are nested deeper than max_archive_depth ({limit})")
        return replace(node, depth=node.depth + 1)


def _check_name(head: bytes, node: _Node) -> None:
    """Refuse a leaf whose name promised more, such as an error page saved as a package."""
    if formats.is_archive_name(node.name):
        promise = "an archive of a supported format"
    elif formats.is_module_name(node.name) and not head.startswith(ELF_MAGIC):
        promise = "a compressed kernel module"
    else:
        return
    raise MalformedError(f"file is not {promise}, despite its name" if head else "file is empty")


def _is_worth_reporting(head: bytes, name: str) -> bool:
    """Whether a compressed file that broke after giving `head` could have held symbols."""
    return (
        head.startswith(ELF_MAGIC)
        or formats.find_archive(head, name) is not None
        or formats.is_archive_name(name)
        or formats.is_module_name(name)
    )
