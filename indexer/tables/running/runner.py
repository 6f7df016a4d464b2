"""Runs a build's jobs in workers, and quarantines a build that keeps killing them."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import TypeVar, TypeVarTuple

from indexer.base.errors import StoreError, WorkerError, WorkerLostError
from indexer.base.workers.pool import WorkerPool
from indexer.store.catalog import quarantine
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.store.store import Store
from indexer.tables.jobs import JobCall, run_in_turn

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

# A batch that takes this many seconds is stuck on one build, for which the others must not wait.
_BATCH_TIMEOUT = 10


class JobRunner:
    def __init__(self, pool: WorkerPool, store: Store) -> None:
        self.size = pool.size
        self.storage = store.storage
        self._pool = pool
        self._database = store.catalog.database

    async def run(
        self,
        job: Callable[[Storage, Manifest, *Arguments], Result],
        manifest: Manifest,
        *arguments: *Arguments,
    ) -> Result:
        return await self._pool.run(
            job,
            *(self.storage, manifest, *arguments),
            timeout=self.storage.limits.decode_timeout,
            input_size=manifest.size,
            during_turn=self._watching_for_deaths(manifest),
        )

    @contextlib.asynccontextmanager
    async def _watching_for_deaths(self, manifest: Manifest) -> AsyncIterator[None]:
        """Runs within the job's turn, so that each job knows of the deaths of those before it."""
        await self._check_quarantine(manifest)
        started = time.time()
        try:
            yield
        except WorkerLostError as error:
            limits = self.storage.limits
            with contextlib.suppress(StoreError):  # the job's error is the more useful one
                await quarantine.note_death(self._database, manifest, limits, started, str(error))
            raise

    async def _check_quarantine(self, manifest: Manifest) -> None:
        limits = self.storage.limits
        aside = None
        with contextlib.suppress(StoreError):  # the job can run without the catalog
            if limits.set_aside_time:
                aside = await quarantine.find(self._database, manifest, limits)
        if aside is not None:
            raise WorkerError(
                f"this build is set aside for another {aside.until - time.time():.0f} seconds"
                f" (set_aside_time), since it has ended {aside.deaths} workers"
                f" (max_worker_deaths); the last: {aside.cause}"
            )

    async def suspects(self, manifests: Iterable[Manifest]) -> set[str]:
        """The revisions, among these, whose jobs have lately ended a worker."""
        with contextlib.suppress(StoreError):
            return await quarantine.suspects(self._database, manifests, self.storage.limits)
        return set()

    async def run_batch(self, calls: Sequence[JobCall]) -> list[object]:
        """Runs `run_in_turn`. No build is blamed for a death, so leave the `suspects` out."""
        timeout = min(self.storage.limits.decode_timeout, _BATCH_TIMEOUT)
        size = sum(call.manifest.size for call in calls)
        return await self._pool.run(
            run_in_turn, self.storage, calls, timeout=timeout, input_size=size
        )
