"""Takes the ELF files and sources out of one file or package, and into blobs."""

import contextlib
import io
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from indexer.base.errors import Error, store_write_error
from indexer.base.source import FileReader
from indexer.base.text import path_text
from indexer.base.worker import report_progress
from indexer.elf.file import MAGIC
from indexer.elf.identity import FileFacts
from indexer.elf.local import open_elf
from indexer.ingest.examine import examine, has_identity, recognise
from indexer.inputs.options import ScanOptions
from indexer.packages import Member, unpack
from indexer.sources.offers import is_source
from indexer.store.blobs.protocol import StagedBlob, stage
from indexer.store.blobs.seekable import SeekableSource
from indexer.store.catalog.records import FileOrigin, Offer, StoredFile, StoredSource, Trust
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.tables.source_names import source_key

_PROBLEMS_NAMED = 5


class _Found(NamedTuple):
    path: tuple[str, ...]
    mtime: int | None
    blob: StagedBlob
    facts: FileFacts


class Collector:
    """Stages each ELF file of one package. None is published until the whole has proved sound."""

    def __init__(
        self, storage: Storage, directory: Path, options: ScanOptions, threads: int, pool: Executor
    ) -> None:
        self.kept: list[StagedBlob] = []
        self.found: list[_Found] = []
        self._sources: list[tuple[tuple[str, ...], int | None, StagedBlob]] = []
        self.problems: list[tuple[tuple[str, ...], Error]] = []
        self.without_id = 0
        self._unclaimed: set[Path] = set()
        self._storage = storage
        self._directory = directory
        self._options = options
        self._threads = threads
        self._pool = pool if threads > 1 else None

    def read(self, file: "io.BufferedReader[Any]", path: str) -> None:
        """Starts afresh with this file. Raises if the file as a whole is unsound."""
        self.found, self.problems, self.without_id = [], [], 0
        self._sources = []
        self._path = path
        # A job reads many files, and those that were refused must not add up on the disk.
        while self._unclaimed:
            self._unclaimed.pop().unlink(missing_ok=True)
        # Object files and cores are common and large. Their headers spare compressing them.
        if file.peek(len(MAGIC)).startswith(MAGIC):
            with open_elf(file.fileno()) as elf:
                if not has_identity(elf):
                    self.without_id = 1
                    return
        unpack(
            *(file, os.path.basename(path), self),
            limits=self._storage.limits,
            scratch=self._directory,
            threads=self._threads,
            on_progress=report_progress if self._pool else None,
        )
        broken = {member for member, _ in self.problems}

        def is_sound(member: tuple[str, ...]) -> bool:
            return not any(member[: depth + 1] in broken for depth in range(len(member)))

        self.found = [entry for entry in self.found if is_sound(entry.path)]
        self._sources = [entry for entry in self._sources if is_sound(entry[0])]

    def visit(self, member: Member) -> None:
        recognised = recognise(member.path[-1] if member.path else self._path, member.head)
        if recognised is None:
            self._offer(member)
            return
        path = self._new_path()
        blob = stage(member.chunks, path, self._options.compression_level, self._pool)
        with contextlib.closing(FileReader(path)) as reader:
            facts = examine(SeekableSource(reader, blob.digest), recognised, self._storage.limits)
        if facts is None:
            self.without_id += 1
            path.unlink()
        else:
            self.found.append(_Found(member.path, member.mtime, blob, facts))

    def _new_path(self) -> Path:
        """Never made from a member's name."""
        path = self._directory / os.urandom(8).hex()
        self._unclaimed.add(path)
        return path

    def _offer(self, member: Member) -> None:
        if not member.path or not self._options.index_sources:
            return
        if not is_source(self._path, member.path[-1], member.head):
            return
        content = bytearray()
        for chunk in member.chunks:
            content += chunk
            if len(content) > self._storage.limits.max_source_size:
                return
        path = self._new_path()
        blob = stage([content], path, self._options.compression_level, None)
        self._sources.append((member.path, member.mtime, blob))

    def discard(self, path: tuple[str, ...], error: Error) -> None:
        self.problems.append((path, error))

    def keep(self, mtime: int, trust: Trust) -> tuple[list[StoredFile], list[Offer]]:
        """Accepts what the last file held. Its blobs are durable once the collector is closed."""
        blobs = [entry.blob for entry in self.found] + [entry[2] for entry in self._sources]
        self.kept += blobs
        self._unclaimed -= {blob.path for blob in blobs}

        def origin(member: tuple[str, ...], member_time: int | None) -> FileOrigin:
            return FileOrigin(self._path, "!".join(member), _sane_time(member_time, mtime))

        files = [
            StoredFile(
                blob.digest, blob.size, blob.stored_size, int(trust), facts, origin(member, when)
            )
            for member, when, blob, facts in self.found
        ]
        has_builds = any(entry.facts.has_dwarf for entry in self.found)
        offers = []
        for member, member_time, blob in self._sources:
            name = source_key(os.fsencode(member[-1]))
            sizes = blob.size, blob.stored_size
            source = StoredSource(
                blob.digest, *sizes, int(trust), origin(member, member_time), name
            )
            offers.append(Offer(source, has_builds and not name.startswith("/usr/")))
        return files, offers

    def is_one_file_with(self, key: str) -> bool:
        keys = [(e.path, (e.facts.build_id, *e.facts.aliases)) for e in self.found]
        return len(keys) == 1 and keys[0][0] == () and key in keys[0][1]

    def describe_problems(self) -> str | None:
        named = [f"{path_text('!'.join(path))}: {error}" for path, error in self.problems]
        if len(named) > _PROBLEMS_NAMED:
            named[_PROBLEMS_NAMED:] = [f"and {len(named) - _PROBLEMS_NAMED} more"]
        return "; ".join(named) or None


def _sane_time(stated: int | None, fallback: int) -> int:
    """A time that an HTTP date can hold."""
    return min(max(fallback if stated is None else stated, 0), 1 << 37)


@contextlib.contextmanager
def open_collector(storage: Storage, options: ScanOptions, threads: int) -> Iterator[Collector]:
    try:
        with scratch_directory(storage.scratch) as directory, ThreadPoolExecutor(threads) as pool:
            collector = Collector(storage, directory, options, threads, pool)
            yield collector
            storage.blobs.publish(collector.kept)
    except OSError as error:
        raise store_write_error(error) from error
