"""The one way into the store: a worker reads files and writes blobs, then rows are committed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path

from indexer.base.errors import Error, UnavailableError
from indexer.base.workers.pool import WorkerPool
from indexer.elf.identity import FileFacts
from indexer.ingest.awaited import AwaitedFiles
from indexer.ingest.collector import Ingested, failure, ingest_files
from indexer.ingest.layers import DamageMarkQuestion
from indexer.ingest.outlines import StagedBuild
from indexer.ingest.pieces import OnPiece, PieceFiles
from indexer.inputs.options import ScanOptions
from indexer.inputs.protocol import Candidate, Input
from indexer.inputs.spooled import SpooledFile
from indexer.sources.linking import link_received
from indexer.store.catalog.records import StoredFile
from indexer.store.catalog.removal import SweptError
from indexer.store.catalog.uploads import damage_mark
from indexer.store.store import Store

# A file of this size is decompressed and compressed on several threads.
LARGE_FILE = 16 << 20
_MOST_THREADS = 16
_THREADS_PER_UPLOAD = 4


class Pipeline:
    def __init__(
        self,
        store: Store,
        pool: WorkerPool,
        options: ScanOptions,
        threads: int,
        awaited: AwaitedFiles | None = None,
        on_staged: Callable[[StagedBuild], None] = lambda build: None,
    ) -> None:
        self._on_staged = on_staged
        self._awaited = awaited or AwaitedFiles()
        self._store = store
        self._pool = pool
        self._options = options
        self._threads = min(threads, _MOST_THREADS)
        # Few large files are read at once, since each holds a decompressed block for every thread.
        self._large_room = asyncio.Semaphore(max(2, pool.size // 4))

    async def ingest(
        self,
        source: Input,
        candidates: Sequence[Candidate],
        on_piece: OnPiece,
        on_progress: Callable[[int], None] | None = None,
    ) -> AsyncIterator[Ingested]:
        """Yields each candidate's result once it is committed. A bad file is a result too: only
        an error of the catalog, or an outage, is raised."""
        while candidates:
            with PieceFiles() as pieces:
                results = await self._read(source, candidates, pieces, on_progress)
                try:
                    for result in results:
                        await pieces.record(self._store.catalog, result, on_piece)
                except SweptError:
                    continue
            files = [file for result in results for file in result.files]
            offers = [offer for result in results for offer in result.offers]
            visits = [r.visit for r in results if r.visit is not None and r.visit.fingerprint]
            new: set[str] = set()
            try:
                if files or offers or visits:
                    new = await self._store.catalog.record(files, visits, offers)
            except SweptError:  # `gc` took one of the blobs, so the files are read again
                continue
            for result in results:
                result.new = new.intersection(file.digest for file in result.files)
                new -= result.new
                yield result
            candidates = candidates[len(results) :]

    async def _read(
        self,
        source: Input,
        candidates: Sequence[Candidate],
        pieces: PieceFiles,
        on_progress: Callable[[int], None] | None,
    ) -> list[Ingested]:
        storage = self._store.storage
        is_large = candidates[0].size >= LARGE_FILE
        try:
            async with self._large_room if is_large else contextlib.nullcontext():
                return await self._pool.run(
                    ingest_files,
                    *(storage, source, candidates, self._options, self._threads if is_large else 1),
                    timeout=storage.limits.index_timeout,
                    setting="index_timeout",
                    input_size=sum(file.size for file in candidates),
                    on_progress=on_progress,
                    on_question=partial(self._answer, pieces),
                )
        except UnavailableError:
            raise
        except Error as error:
            if len(candidates) == 1:
                return [failure(candidates[0], error)]
            # Each is tried alone, so that one bad file does not fail the others in its job.
            return [
                (await self._read(source, [file], pieces, on_progress))[0] for file in candidates
            ]

    async def _answer(
        self,
        pieces: PieceFiles,
        question: Path | str | FileFacts | StoredFile | StagedBuild | DamageMarkQuestion,
    ) -> object:
        match question:
            case str():
                return self._awaited.wants_id(question)
            case FileFacts():
                return self._awaited.wants(question)
            case StoredFile():
                await self._awaited.record(self._store.catalog, question)
            case StagedBuild():
                self._on_staged(question)
            case DamageMarkQuestion():
                return await damage_mark(self._store.catalog.database)
            case _:
                await pieces.adopt(question)
        return None


async def receive(
    store: Store,
    pool: WorkerPool,
    file: SpooledFile,
    options: ScanOptions,
    awaited: AwaitedFiles | None = None,
) -> Ingested:
    """Stores an upload or a download durably, and links its sources.

    Raises MalformedError or LimitError if the file as a whole is bad, and then stores nothing.
    """
    pipeline = Pipeline(store, pool, options, _THREADS_PER_UPLOAD, awaited)
    [listing] = file.listings()
    pieces: list[tuple[Ingested, Ingested]] = []
    while True:
        ingesting = pipeline.ingest(file, listing.files, lambda *pair: pieces.append(pair))
        [result] = [each async for each in ingesting]
        for package, piece in pieces:
            result.new |= piece.new
            if package is result:  # the others are from a reading that `gc` interrupted
                result.files += piece.files
                result.offers += piece.offers
        if result.error is not None:
            raise result.error
        with contextlib.suppress(SweptError):  # `gc` took a source's blob, so it is read again
            await link_received(store, pool, result.files, result.offers, options)
            return result
