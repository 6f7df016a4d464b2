"""One pass over inputs: reads what has changed, finds its sources, and prepares its tables."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from indexer.base.errors import Error, MalformedError, StoreError, UnavailableError
from indexer.base.groups import in_groups
from indexer.base.progress import Progress
from indexer.base.settings import REGISTRY_PREFIX
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.changes import Changes
from indexer.ingest.collector import Ingested
from indexer.ingest.outlines import StagedBuild, is_worth_outlining
from indexer.ingest.pipeline import LARGE_FILE, Pipeline
from indexer.ingest.summary import ScanSummary
from indexer.inputs.options import ScanOptions
from indexer.inputs.protocol import Candidate, Input
from indexer.inputs.tree import trees_at
from indexer.sources.scan_pass import SourcePass
from indexer.store.catalog.records import ScanRecord
from indexer.store.catalog.removal import SweptError
from indexer.store.catalog.sources import Awaiting
from indexer.store.catalog.work_queue import WorkQueue, open_queue
from indexer.store.manifest import Build, find_build, hash_key
from indexer.store.scratch import sweep
from indexer.store.spilled_set import SpilledSet
from indexer.store.store import Store
from indexer.tables import jobs
from indexer.tables.running.prepare import prepare
from indexer.tables.running.runner import JobRunner

Piece = TypeVar("Piece")

READING, RECORDING, LINKING, PREPARING = "Reading", "Recording", "Sources", "Preparing"

# Small files are sent to a worker in groups. A large file is a job of its own.
_FILES_PER_JOB = 256
_BUILDS_PER_JOB = 64


async def scan(
    store: Store,
    pool: WorkerPool,
    paths: Sequence[str],
    options: ScanOptions,
    progress: Progress | None = None,
    added: SpilledSet | None = None,
) -> ScanSummary:
    """Scans files and directories on this machine, and images in registries."""
    local = [path for path in paths if not path.startswith(REGISTRY_PREFIX)]
    inputs: list[Input] = [*trees_at(local, options, store.directory)]
    if references := [path for path in paths if path.startswith(REGISTRY_PREFIX)]:
        # Most scans never reach a registry, and need not load an HTTP library.
        from indexer.inputs.images.registry import registry_inputs

        inputs += registry_inputs(references, options.platforms)
    return await scan_inputs(store, pool, inputs, options, progress, added)


async def scan_inputs(
    store: Store,
    pool: WorkerPool,
    inputs: Sequence[Input],
    options: ScanOptions,
    progress: Progress | None = None,
    added: SpilledSet | None = None,
) -> ScanSummary:
    """Bad files are listed in the summary. Only a failure of the catalog, or an outage, raises.

    If `added` is given, the added build-ids go there and not into the summary, so that memory does
    not grow with their number.
    """
    if added is None:
        with contextlib.closing(SpilledSet()) as added:
            summary = await scan_inputs(store, pool, inputs, options, progress, added)
            summary.build_ids = [build_id for page in added.pages() for build_id in page]
            return summary
    # One job more than there are workers, so that none idles while its last result is recorded.
    sharing = open_queue(store.catalog.database, store.backends.lease_time, pool.size + 1)
    try:
        async with sharing as queue:
            one_pass = _Scan(store, pool, queue, options, progress or Progress(), added)
            return await one_pass.run(inputs)
    except* StoreError as errors:
        first = errors.exceptions[0]
    raise first


class _Scan:
    def __init__(
        self,
        store: Store,
        pool: WorkerPool,
        queue: WorkQueue,
        options: ScanOptions,
        progress: Progress,
        added: SpilledSet,
    ) -> None:
        self._queue = queue
        self._store = store
        self._catalog = store.catalog
        self._pool = pool
        self._pipeline = Pipeline(store, pool, options, pool.size, on_staged=self._outline_early)
        self._runner = JobRunner(pool, store)
        self._options = options
        self._progress = progress
        self._summary = ScanSummary()
        self._changes = Changes(store, options, self._summary)
        self._added = added
        self._large_builds: dict[str, int] = {}  # the size of each one's DWARF file
        self._recording: set[Path | None] = set()  # the files of pieces that progress has counted
        # Bounds how far the walk runs ahead of the workers.
        self._queue_room = asyncio.Semaphore(16 * pool.size)

    async def run(self, inputs: Sequence[Input]) -> ScanSummary:
        started = time.monotonic()
        summary = self._summary
        await asyncio.to_thread(sweep, self._store.storage.scratch)
        roots = [source.root for source in inputs]
        async with asyncio.TaskGroup() as self._tasks:
            for source in inputs:
                async for changed in self._changes.of(source):
                    for candidates in _jobs(changed):
                        self._progress.add_work(READING, sum(file.size for file in candidates))
                        await self._start(self._share_reading(source, candidates))
        if self._options.index_sources:
            async with asyncio.TaskGroup() as self._tasks:
                async for page in self._store.sources.awaiting(roots):
                    await self._start_linking(roots, page)
        builds = set(self._large_builds)
        if self._options.prepare:
            builds = {build for root in roots for build in await self._catalog.builds_from(root)}
        self._progress.add_work(PREPARING, len(builds))
        async with asyncio.TaskGroup() as self._tasks:
            # The largest go first, so that the longest job does not start last.
            for build_id in sorted(builds, key=lambda b: (-self._large_builds.get(b, 0), b)):
                piece = {f"{'prepare' if self._options.prepare else 'map'} {build_id}": build_id}
                await self._start(self._share(PREPARING, piece, self._derive))
        summary.builds_added = len(self._added)
        for build_ids in self._added.pages():
            summary.conflicts += await self._catalog.conflicts(build_ids)
        summary.content_ids = sorted(set(summary.content_ids))
        summary.conflicts += await self._catalog.conflicts(summary.content_ids)
        summary.conflicts.sort()
        summary.failed.sort(key=lambda failure: failure.path)
        summary.seconds = round(time.monotonic() - started, 3)
        record = ScanRecord(int(time.time()), summary.seconds, len(summary.failed))
        await self._catalog.record_scan(record)
        return summary

    async def _start(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await self._queue_room.acquire()
        except BaseException:
            work.close()
            raise
        self._tasks.create_task(work).add_done_callback(lambda _: self._queue_room.release())

    async def _start_linking(self, roots: Sequence[str], page: Sequence[Awaiting]) -> None:
        source_pass = SourcePass(self._store, self._pool, roots, self._options)
        awaiting = await source_pass.plan(page)
        self._progress.add_work(LINKING, len(awaiting))
        step = min(len(awaiting) // (4 * self._pool.size) + 1, _BUILDS_PER_JOB)
        for at in range(0, len(awaiting), step):
            files = {f"link {file.digest}": file for file in awaiting[at : at + step]}
            await self._start(self._share(LINKING, files, partial(self._link, source_pass)))

    async def _share(
        self, stage: str, pieces: dict[str, Piece], work: Callable[[list[Piece]], Awaitable[None]]
    ) -> None:
        self._progress.advance(stage, len(await self._queue.share(pieces, work)))

    async def _share_reading(self, source: Input, candidates: Sequence[Candidate]) -> None:
        pieces = {f"read {hash_key(os.fsencode(f.path), f.fingerprint)}": f for f in candidates}
        theirs = await self._queue.share(pieces, partial(self._read, source))
        self._summary.files_read_elsewhere += len(theirs)
        self._progress.advance(READING, sum(file.size for file in theirs))

    async def _read(self, source: Input, candidates: Sequence[Candidate]) -> None:
        shown = 0

        def show(done: int) -> None:
            nonlocal shown
            self._progress.advance(READING, done - shown)
            shown = done

        async for result in self._pipeline.ingest(source, candidates, self._count_piece, show):
            self._count(result)
        show(sum(file.size for file in candidates))

    def _outline_early(self, build: StagedBuild) -> None:
        self._tasks.create_task(build.outline(self._store.storage, self._pool))

    def _count(self, result: Ingested) -> None:
        summary = self._summary
        visit = result.visit
        if visit is None:
            summary.files_changing += 1
            return
        summary.files_read += not result.was_unchanged
        summary.elf_files += len(result.files) + result.files_in_pieces + result.without_id
        summary.elf_files_without_id += result.without_id
        summary.elf_files_skipped += result.without_id
        summary.containers_unopened += len(result.unopened)
        if visit.error is not None:
            is_our_fault = isinstance(result.error, StoreError)
            is_new = is_our_fault or self._changes.reported.get(visit.path) != visit
            summary.note_failure(visit.path, visit.error, is_new)
        self._count_added(result)

    def _count_piece(self, package: Ingested, piece: Ingested) -> None:
        self._count_added(piece)
        if package.pieces not in self._recording:
            self._recording.add(package.pieces)
            self._progress.add_work(RECORDING, package.files_in_pieces)
        self._progress.advance(RECORDING, len(piece.files))

    def _count_added(self, result: Ingested) -> None:
        summary, build_ids = self._summary, list[str]()
        summary.elf_files_without_id += sum(file.facts.lacks_build_id for file in result.files)
        for file in {f.digest: f for f in result.files if f.digest in result.new}.values():
            summary.files_added += 1
            summary.bytes_added += file.size
            summary.bytes_stored += file.stored_size
            if file.facts.build_id is not None:
                added = summary.content_ids if file.facts.lacks_build_id else build_ids
                added.append(file.facts.build_id)
                if is_worth_outlining(file.facts, file.size):
                    self._large_builds[file.facts.build_id] = file.size
        if build_ids:
            self._added.update(build_ids)

    async def _link(self, source_pass: SourcePass, files: Sequence[Awaiting]) -> None:
        try:
            found = await source_pass.link(files)
            self._summary.sources_found += found
        except UnavailableError:
            raise
        except Error as error:
            if len(files) > 1:
                for file in files:
                    await self._link(source_pass, [file])
                return
            # If `gc` has just deleted the build, its sources no longer matter.
            is_stored = await find_build(self._catalog, files[0].build_id)
            if is_stored and not isinstance(error, SweptError):
                cause = f"cannot store its sources: {error}"
                self._summary.note_failure(files[0].origin.path, cause, new=True)
        self._progress.advance(LINKING, len(files))

    async def _derive(self, build_ids: Sequence[str]) -> None:
        [build_id] = build_ids
        build = await find_build(self._catalog, build_id)
        try:
            if build is not None and self._options.prepare:
                was_needed = await prepare(self._runner, build.manifest)
                self._summary.builds_prepared += was_needed
            elif build is not None:
                await self._runner.run(jobs.outline, build.manifest, True)
        except UnavailableError:
            raise
        except Error as error:
            # Without --prepare nobody asked for this work, so the error is left to a lookup.
            if build is not None and self._options.prepare:
                path = build.files[0].origin.path
                cause = f"cannot prepare build {build_id}: {error}"
                is_new = not isinstance(error, MalformedError) or await asyncio.to_thread(
                    self._note_damage, build
                )
                self._summary.note_failure(path, cause, is_new)
        self._progress.advance(PREPARING, 1)

    def _note_damage(self, build: Build) -> bool:
        """Records that the build cannot be prepared, and returns True the first time, so that a
        scan from cron reports it only once."""
        derived = self._store.storage.derived
        key = hash_key(build.manifest.revision, "cannot prepare")
        if derived.read(key) is not None:
            return False
        derived.keep(key, b"")
        return True


def _jobs(candidates: Sequence[Candidate]) -> Iterator[list[Candidate]]:
    """Groups the files into jobs, largest first, so that the longest job does not start last."""
    largest_first = sorted(candidates, key=lambda file: -file.size)
    return in_groups(largest_first, lambda file: file.size, LARGE_FILE, _FILES_PER_JOB)
