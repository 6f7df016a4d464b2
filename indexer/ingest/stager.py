"""Picks out the members of a package or a layer that are worth keeping, and stages their blobs."""

import contextlib
import gc
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from indexer.base.errors import Error, LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.release import Release, infer_release
from indexer.base.source import Bytes, FileReader, MemorySource
from indexer.elf.identity import FileFacts
from indexer.ingest.examine import Recognised, examine, recognise
from indexer.ingest.spool import Spool
from indexer.inputs.options import ScanOptions
from indexer.inputs.protocol import OpenedFile
from indexer.packages import PackageMember
from indexer.packages.unopened import Unopened, find_unopened
from indexer.sources.notices import is_listed_in_dsc, read_notice
from indexer.sources.offers import is_source
from indexer.store.blobs.protocol import StagedBlob, stage
from indexer.store.blobs.seekable import FRAME_SIZE, SeekableSource
from indexer.store.catalog.origins import OriginKind
from indexer.tables.pages.appendix import with_page_index

# The files that are put off wait uncompressed in the scratch directory.
_MOST_BYTES_PUT_OFF = 64 << 20
# A larger file is examined in its blob, which means decompressing the parts that are read.
_EXAMINED_IN_MEMORY = 4 << 20


class StagedMember(NamedTuple):
    members: tuple[str, ...]
    mtime: int | None
    blob: StagedBlob
    facts: FileFacts | None  # None for a source file, or for the notice of a source package
    is_published: bool = False
    release: Release | None = None  # in an image: that of the package around it, or the image's


class _Unexamined(NamedTuple):
    members: tuple[str, ...]
    mtime: int | None
    recognised: Recognised


class StagingArea(NamedTuple):
    """What all the files of one job are staged with."""

    directory: Path
    options: ScanOptions
    limits: Limits
    threads: int
    pool: Executor | None


class Stager:
    """A visitor for the members of one file."""

    def __init__(self, area: StagingArea) -> None:
        self._area = area
        self._prefix = os.urandom(8).hex()
        self._path_count = 0
        self.wants_only_content_ids = False  # see `Candidate.outdated_visit`
        self.outer_path = ""  # as users see it; a layer has none
        # Sees each ELF file as it is staged, and may publish it at once.
        self.on_file: Callable[[StagedMember], StagedMember] = lambda entry: entry
        # Says by a member's name whether examining it can be left to `examine_the_rest`.
        self.can_wait: Callable[[str], bool] = lambda name: False
        self._put_off = Spool[tuple[_Unexamined, Path]](self.new_path())
        self._bytes_put_off = 0
        self.staged = Spool[StagedMember](self.new_path())
        self.errors: list[tuple[tuple[str, ...], Error]] = []
        self.releases: dict[tuple[str, ...], Release] = {}
        self.without_id = 0
        self.unopened: list[Unopened] = []

    def visit(self, member: PackageMember) -> None:
        name = member.path[-1] if member.path else self.outer_path
        self.note_unopened(member.head, name)
        recognised = recognise(name, member.head)
        if recognised is None:
            self._stage_source(member)
            return
        file = _Unexamined(member.path, member.mtime, recognised)
        chunks = recognised.as_stored(member.chunks)
        if self._bytes_put_off < _MOST_BYTES_PUT_OFF and self.can_wait(name):
            path = self.new_path()
            with path.open("wb") as copy:
                copy.writelines(chunks)
                self._bytes_put_off += copy.tell()
            self._put_off.append((file, path))
        else:
            self._examine(file, chunks)

    def examine_the_rest(self) -> None:
        for file, path in self._put_off:
            try:
                with path.open("rb") as copy:
                    self._examine(file, iter(partial(copy.read, FRAME_SIZE), b""))
            except (MalformedError, LimitError) as error:
                self.discard(file.members, type(error)(*error.args))

    def discard(self, path: tuple[str, ...], error: Error) -> None:
        self.errors.append((path, error))

    def sound_entries(self) -> Iterator[StagedMember]:
        broken = {members for members, _ in self.errors}
        for entry in self.staged:
            if self.wants_only_content_ids and not (entry.facts and entry.facts.lacks_build_id):
                continue
            if not any(entry.members[: depth + 1] in broken for depth in range(len(entry.members))):
                yield entry

    def release_of(self, members: tuple[str, ...], outer_name: str = "") -> Release | None:
        """That of the innermost package around the member."""
        for depth in reversed(range(len(members))):
            name = members[depth - 1] if depth else outer_name
            if release := self.releases.get(members[:depth]) or infer_release(name):
                return release
        return None

    def note_unopened(self, head: bytes, name: str) -> None:
        if unopened := find_unopened(head, name):
            self.unopened.append(unopened)

    def note_source_package(self, opened: OpenedFile) -> bool:
        """Whether the file is a source package, or a part of one, that can be unpacked later."""
        options = self._area.options
        if opened.origin.kind is not OriginKind.SCAN or not options.index_sources:
            return False
        if (notice := read_notice(opened, self._area.limits)) is None:
            return is_listed_in_dsc(opened.origin.location)
        blob = stage([notice.start], self.new_path(), options.compression_level, None)
        self.staged.append(StagedMember((), None, blob, None, release=notice.release))
        return True

    def new_path(self) -> Path:
        self._path_count += 1
        return self._path(self._path_count - 1)

    def clean_up(self, kept: set[Path]) -> None:
        """A job reads many files, and what it does not keep must not add up on the disk."""
        for path in map(self._path, range(self._path_count)):
            if path not in kept:
                path.unlink(missing_ok=True)

    def _examine(self, unexamined: _Unexamined, chunks: Iterable[Bytes]) -> None:
        members, mtime, recognised = unexamined
        area, rest = self._area, iter(chunks)
        start = _join_at_least(_EXAMINED_IN_MEMORY, rest)
        blob = stage(
            chain([start], rest), self.new_path(), area.options.compression_level, area.pool
        )
        with contextlib.closing(FileReader(blob.path)) as reader:
            is_whole = len(start) == blob.size
            content = MemorySource(start) if is_whole else SeekableSource(reader, blob.digest)
            facts = examine(content, recognised, area.limits)
            if facts is not None and facts.is_debuginfo:
                blob = with_page_index(blob, content, area.limits)
        # The parsers leave cycles that hold the content, and a worker seldom collects by itself.
        del content
        gc.collect(0)
        if facts is None:
            self.without_id += 1
            blob.path.unlink()
        else:
            self.staged.append(self.on_file(StagedMember(members, mtime, blob, facts)))

    def _stage_source(self, member: PackageMember) -> None:
        options = self._area.options
        if not member.path or not options.index_sources or self.wants_only_content_ids:
            return
        if not is_source(self.outer_path, member.path[-1], member.head):
            return
        content = bytearray()
        for chunk in member.chunks:
            content += chunk
            if len(content) > self._area.limits.max_source_size:
                return
        blob = stage([content], self.new_path(), options.compression_level, None)
        self.staged.append(StagedMember(member.path, member.mtime, blob, None))

    def _path(self, number: int) -> Path:
        """A member's own name is not used, because it could lead out of the directory."""
        return self._area.directory / f"{self._prefix}-{number}"


def _join_at_least(size: int, chunks: Iterator[Bytes]) -> bytes:
    """Takes chunks until it has `size` bytes, or there are no more."""
    taken = []
    while size > 0 and (chunk := next(chunks, None)) is not None:
        taken.append(chunk)
        size -= len(chunk)
    return b"".join(taken)
