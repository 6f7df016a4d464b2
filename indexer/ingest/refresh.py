"""Examines stored files again whose facts were written by an older version of symserver."""

import time
from collections.abc import Sequence

from indexer.base.errors import Error, StoreError, UnavailableError, os_cause
from indexer.base.workers.pool import WorkerPool
from indexer.elf.identity import FileFacts
from indexer.ingest.examine import examine_again
from indexer.store.blobs.protocol import open_content
from indexer.store.catalog import facts
from indexer.store.catalog.facts import Bookmark, OutdatedFile
from indexer.store.catalog.retention import count_references
from indexer.store.storage import Storage
from indexer.store.store import Store

_FILES_PER_JOB = 64
# A job ends early after this long, so that an upload does not wait long for the worker.
_SECONDS_PER_JOB = 0.5
_SECONDS_BEFORE_RETRY = 86400


async def refresh_facts(store: Store, pool: WorkerPool) -> str | None:
    """Brings all facts up to date, and returns a warning if some files could not be read.

    Those files keep their old facts, and are tried again after a day. Each batch is committed by
    itself, so the next call goes on where an interrupted one stopped.
    """
    database = store.catalog.database
    failures, last_error = 0, None
    while True:
        bookmark, newest_id = await facts.read_bookmark(database)
        if bookmark.retry_at is not None and bookmark.retry_at <= time.time():
            bookmark = Bookmark()
        elif bookmark.last_id >= newest_id:
            break
        files = await facts.outdated(database, bookmark.last_id, _FILES_PER_JOB)
        outcomes = await _examine_in_worker(store, pool, files) if files else []
        done = [(file.digest, outcome) for file, outcome in zip(files, outcomes, strict=False)]
        if examined := [(digest, new) for digest, new in done if isinstance(new, FileFacts)]:
            await facts.update(database, examined)
        errors = {digest: error for digest, error in done if isinstance(error, Error)}
        for digest in await count_references(database, errors):  # `gc` has deleted the others
            failures, last_error = failures + 1, errors[digest]
            bookmark.retry_at = time.time() + _SECONDS_BEFORE_RETRY
        bookmark.last_id = files[len(done) - 1].id if files else newest_id
        await facts.write_bookmark(database, bookmark)
    if not failures:
        return None
    return (
        f"{failures:,} of the stored files could not be examined again for this version"
        f" (`symserver verify` lists damaged files); the last: {last_error}"
    )


async def _examine_in_worker(
    store: Store, pool: WorkerPool, files: Sequence[OutdatedFile]
) -> Sequence[FileFacts | Error]:
    timeout = store.storage.limits.index_timeout
    try:
        return await pool.run(
            _examine, store.storage, files, timeout=timeout, setting="index_timeout"
        )
    except UnavailableError:
        raise
    except Error as error:
        if len(files) == 1:
            return [error]
        # The job does not say which file it failed on, so each is tried alone.
        return [(await _examine_in_worker(store, pool, [file]))[0] for file in files]


def _examine(storage: Storage, files: Sequence[OutdatedFile]) -> list[FileFacts]:
    """Runs in a worker. Returns the facts of the first files, as many as there was time for."""
    deadline = time.monotonic() + _SECONDS_PER_JOB
    blobs = storage.blobs.uncached()  # a pass over every file would push all else out of the cache
    examined = []
    for file in files:
        old = facts.decode_facts(file.digest, file.encoded_facts)
        try:
            with open_content(blobs, file.digest) as content:
                examined.append(examine_again(content, old, storage.limits))
        except OSError as error:
            raise StoreError(f"cannot read stored file {file.digest}: {os_cause(error)}") from error
        if time.monotonic() > deadline:
            break
    return examined
