"""The worker's side of the pipeline: unpacks files, and writes what is worth keeping as blobs."""

import contextlib
import itertools
import os
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from indexer.base.errors import Error, LimitError, MalformedError, store_write_error
from indexer.base.groups import in_groups
from indexer.base.text import path_text
from indexer.base.workers.worker import ask_parent, report_progress
from indexer.elf.file import MAGIC
from indexer.elf.identity import FileFacts
from indexer.elf.ids import read_ids
from indexer.elf.local import open_elf
from indexer.ingest.awaited import id_in_path
from indexer.ingest.examine import has_identity
from indexer.ingest.images import stage_registry_images, stage_saved_images
from indexer.ingest.outlines import StagedBuild, can_outline_early
from indexer.ingest.stager import StagedMember, Stager, StagingArea
from indexer.inputs.options import ScanOptions
from indexer.inputs.protocol import (
    Candidate,
    ChangedError,
    Input,
    OpenedFile,
    OpenedReference,
    UnreadableError,
)
from indexer.packages import unpack
from indexer.packages.stream import HEAD_SIZE
from indexer.packages.unopened import Unopened
from indexer.sources.offers import notice_name
from indexer.store.blobs.directory import DirectoryBlobs
from indexer.store.blobs.protocol import StagedBlob
from indexer.store.catalog.origins import FileOrigin, spell_members
from indexer.store.catalog.records import Offer, StoredFile, StoredSource, Visit
from indexer.store.scratch import scratch_directory
from indexer.store.storage import Storage
from indexer.tables.source_names import source_key

# A job ends once it has this many blobs, and a package with more is committed in pieces of this
# size. So no transaction has twice as many files.
_BLOBS_PER_PIECE = 500
_ERRORS_NAMED = 5


class Ingested(msgspec.Struct):
    """What came of one file of an input."""

    visit: Visit | None  # None if the file vanished or is still being written
    files: list[StoredFile] = []
    offers: list[Offer] = []
    was_unchanged: bool = False  # see `Candidate.outdated_visit`
    without_id: int = 0  # how many ELF files were left out for lack of an id
    unopened: list[Unopened] = []  # the file itself, or its members, if they cannot be opened
    error: Error | None = None  # why the whole file failed; `visit.error` also names bad members
    new: set[str] = set()  # the digests of the files that the catalog did not have yet
    # For a package with many members, the file that has them in place of `files` and `offers`.
    pieces: Path | None = None
    files_in_pieces: int = 0


def failure(candidate: Candidate, error: Error) -> Ingested:
    # Malformed bytes will fail again, but a limit may be raised and a disk may get room.
    visit = Visit(
        candidate.path, candidate.fingerprint, str(error), not isinstance(error, MalformedError)
    )
    # The error is copied, because its traceback would keep the decoders' buffers alive.
    return Ingested(visit, error=type(error)(*error.args))


def ingest_files(
    storage: Storage,
    source: Input,
    candidates: Sequence[Candidate],
    options: ScanOptions,
    threads: int,
) -> list[Ingested]:
    """Runs in a worker. When it returns the blobs are durable, but the catalog has no rows yet.

    A few small packages can hold a great many files, so it may stop before the last candidate.
    There is one result for each that it has read, in order. The parent is asked to open each
    file of pieces: see `pieces.py`.
    """
    results = []
    blobs: list[StagedBlob] = []
    try:
        with scratch_directory(storage.scratch) as directory, ThreadPoolExecutor(threads) as pool:
            area = StagingArea(
                directory, options, storage.limits, threads, pool if threads > 1 else None
            )
            for candidate in candidates:
                collector = _Collector(storage, area)
                result = collector.read(source, candidate)
                result.was_unchanged = candidate.outdated_visit is not None
                results.append(result)
                blobs += collector.kept
                if len(blobs) >= _BLOBS_PER_PIECE:
                    break
            storage.blobs.publish(blobs)
    except OSError as error:
        raise store_write_error(error) from error
    return results


def _is_named_for_another_build(name: str) -> bool:
    """Whether a member's name has a build-id, and nobody is waiting for that build."""
    named_id = id_in_path(name)
    return named_id is not None and not ask_parent(named_id)


def _is_elf_with_build_id(opened: OpenedFile | OpenedReference) -> bool:
    if isinstance(opened, OpenedReference) or not opened.content.peek(len(MAGIC)).startswith(MAGIC):
        return False
    with open_elf(opened.content.fileno()) as elf:
        return bool(read_ids(elf))


def _unpublished(entries: Sequence[StagedMember]) -> list[StagedBlob]:
    return [entry.blob for entry in entries if not entry.is_published]


class _Collector:
    """Stages the contents of one file. Nothing is kept until the whole file has proved sound,
    except for what `awaited.py` describes."""

    def __init__(self, storage: Storage, area: StagingArea) -> None:
        self.kept: list[StagedBlob] = []
        self._storage = storage
        self._blobs = storage.blobs
        self._area = area
        self._stager = Stager(area)

    def read(self, source: Input, candidate: Candidate) -> Ingested:
        try:
            with source.open(candidate) as opened:
                if opened.fingerprint != candidate.fingerprint:
                    candidate = Candidate(candidate.path, candidate.size, opened.fingerprint)
                if candidate.outdated_visit and _is_elf_with_build_id(opened):
                    return Ingested(candidate.outdated_visit)
                self._stager.wants_only_content_ids = candidate.outdated_visit is not None
                self._origin = opened.origin
                if isinstance(opened, OpenedReference):
                    stage_registry_images(opened, self._storage, self._area, self._stager)
                else:
                    self._unpack(opened)
                    if (key := opened.expected_id) is not None and not self._is_one_file_with(key):
                        raise MalformedError(f"it is not an ELF file with the build-id {key}")
            return self._keep(candidate)
        except ChangedError:
            return Ingested(None)
        except (MalformedError, LimitError, UnreadableError) as error:
            return failure(candidate, error)
        except OSError as error:
            return failure(candidate, store_write_error(error))
        finally:
            self._stager.clean_up({blob.path for blob in self.kept})

    def _unpack(self, opened: OpenedFile) -> None:
        file, stager, area = opened.content, self._stager, self._area
        stager.outer_path = opened.origin.path
        if opened.is_verified:
            stager.on_file = self._commit_if_awaited
            stager.can_wait = _is_named_for_another_build
        elif area.pool:
            stager.on_file = self._announce_if_large
        # A source map may lead into a source package's archives, so they are then read as well.
        if stager.note_source_package(opened) and not area.options.source_maps:
            return
        # Object files and cores are common and large. Their headers show that they have no id,
        # which saves compressing them first.
        if file.peek(len(MAGIC)).startswith(MAGIC):
            with open_elf(file.fileno()) as elf:
                if not has_identity(elf):
                    stager.without_id = 1
                    stager.note_unopened(os.pread(file.fileno(), HEAD_SIZE, 0), "")
                    return
        elif opened.expected_id is None and stage_saved_images(opened, self._storage, area, stager):
            return
        stager.releases = unpack(
            *(file, os.path.basename(opened.origin.path), stager),
            limits=area.limits,
            scratch=area.directory,
            threads=area.threads,
            on_progress=report_progress if area.pool else None,
        )
        stager.examine_the_rest()

    def _commit_if_awaited(self, entry: StagedMember) -> StagedMember:
        if len(entry.members) != 1 or not ask_parent(entry.facts):
            return entry
        self._blobs.publish([entry.blob])
        [file] = self._rows_of([entry], has_builds=True).files
        # The package's own word on its release comes only once all of it has been read.
        ask_parent(replace(file, origin=replace(file.origin, release=self._origin.release)))
        return entry._replace(is_published=True)

    def _announce_if_large(self, entry: StagedMember) -> StagedMember:
        """See `outlines.py`. A file outside a package is committed next, so it gains nothing."""
        facts, blob = entry.facts, entry.blob
        if entry.members and facts and can_outline_early(facts, blob.size):
            [file] = self._rows_of([entry], has_builds=True).files
            blobs = DirectoryBlobs(self._area.directory)
            with contextlib.suppress(OSError):  # Some file systems have no symbolic links.
                blobs.link(blob.digest, str(blob.path))
                ask_parent(StagedBuild(file, blobs))
        return entry

    def _is_one_file_with(self, key: str) -> bool:
        match list(itertools.islice(self._stager.sound_entries(), 2)):
            case [StagedMember(members=(), facts=FileFacts() as facts)]:
                return key in (facts.build_id, *facts.aliases)
        return False

    def _keep(self, candidate: Candidate) -> Ingested:
        has_builds = any(
            entry.facts and entry.facts.has_dwarf for entry in self._stager.sound_entries()
        )
        if len(self._stager.staged) > _BLOBS_PER_PIECE:
            result = self._publish_in_pieces(has_builds)
        else:
            entries = list(self._stager.sound_entries())
            self.kept = _unpublished(entries)
            result = self._rows_of(entries, has_builds)
        # The user may raise the limit before the next scan.
        retry = any(isinstance(error, LimitError) for _, error in self._stager.errors)
        visit = Visit(candidate.path, candidate.fingerprint, self._describe_errors(), retry)
        return replace(
            result, visit=visit, without_id=self._stager.without_id, unopened=self._stager.unopened
        )

    def _publish_in_pieces(self, has_builds: bool) -> Ingested:
        """Each piece has either offers or files, and those with offers come first."""
        path, file_count = self._stager.new_path(), 0
        sources = (entry for entry in self._stager.sound_entries() if entry.facts is None)
        files = (entry for entry in self._stager.sound_entries() if entry.facts is not None)
        with path.open("wb") as pieces:
            for kind in (sources, files):
                for entries in in_groups(kind, lambda entry: 1, _BLOBS_PER_PIECE):
                    self._blobs.publish(_unpublished(entries))
                    piece = self._rows_of(entries, has_builds)
                    file_count += len(piece.files)
                    pickle.dump(piece, pieces)
        ask_parent(path)
        return Ingested(None, pieces=path, files_in_pieces=file_count)

    def _rows_of(self, entries: Sequence[StagedMember], has_builds: bool) -> Ingested:
        trust = int(self._origin.kind.trust)
        files, offers = [], []
        for entry in entries:
            members, _, (_, digest, size, stored_size), facts, *_ = entry
            origin = self._origin_of(entry)
            if facts is not None:
                files.append(StoredFile(digest, size, stored_size, trust, facts, origin))
            elif not members and origin.release:
                name = notice_name(origin.release)
                notice = StoredSource(digest, size, stored_size, trust, origin, name)
                offers.append(Offer(notice, is_private=False))
            else:
                name = source_key(os.fsencode(members[-1]))
                source = StoredSource(digest, size, stored_size, trust, origin, name)
                offers.append(Offer(source, has_builds and not name.startswith("/usr/")))
        return Ingested(None, files, offers)

    def _origin_of(self, entry: StagedMember) -> FileOrigin:
        outer = self._origin
        release = entry.release or self._stager.release_of(entry.members, outer.location)
        mtime = outer.mtime if entry.mtime is None else entry.mtime
        return replace(outer, members=entry.members, mtime=mtime, release=release or outer.release)

    def _describe_errors(self) -> str | None:
        named = [
            f"{path_text(spell_members(path))}: {error}" for path, error in self._stager.errors
        ]
        if len(named) > _ERRORS_NAMED:
            named[_ERRORS_NAMED:] = [f"and {len(named) - _ERRORS_NAMED} more"]
        return "; ".join(named) or None
