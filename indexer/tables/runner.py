"""Runs a build's jobs in workers, and quarantines a build that keeps killing them."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from indexer.base.errors import StoreError, WorkerError, WorkerLostError
from indexer.base.pool import WorkerPool
from indexer.store.catalog import quarantine
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.store.store import Store

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class JobRunner:
    def __init__(self, pool: WorkerPool, store: Store) -> None:
        self.size = pool.size
        self.storage = store.storage
        self._pool = pool
        self._database = store.catalog.database
        # Jobs wait here and not in the pool, so that each sees a quarantine that began meanwhile.
        self._turns = asyncio.Semaphore(pool.size)

    async def run(
        self,
        job: Callable[[Storage, Manifest, *Arguments], Result],
        manifest: Manifest,
        *arguments: *Arguments,
    ) -> Result:
        limits = self.storage.limits
        async with self._turns:
            await self._check_quarantine(manifest)
            started = time.time()
            try:
                return await self._pool.run(
                    job, self.storage, manifest, *arguments, timeout=limits.decode_timeout
                )
            except WorkerLostError as error:
                with contextlib.suppress(StoreError):  # the job's error is the more useful one
                    await quarantine.note_death(
                        self._database, manifest, limits, started, str(error)
                    )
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
