"""Opens a store with everything that answers from it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from indexer.base.limits import Budgets, Limits
from indexer.base.pool import WorkerPool, core_count
from indexer.store.store import Store, open_store
from symserver.artifacts.files import Artifacts
from symserver.artifacts.finder import BuildFinder
from symserver.symbolize.builds import Builds
from symserver.symbolize.engine import Engine
from symserver.symbolize.exports import Exporter
from symserver.symbolize.variables import VariableAnnotator

_BACKGROUND_NICENESS = 10


@dataclass(frozen=True)
class ServiceOptions:
    data: str
    budgets: Budgets = field(default_factory=Budgets)
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class Service:
    store: Store
    pool: WorkerPool
    # For scans and whole tables, so that a lookup never queues behind one.
    background: WorkerPool
    finder: BuildFinder
    artifacts: Artifacts
    engine: Engine
    exporter: Exporter


@contextlib.asynccontextmanager
async def open_service(options: ServiceOptions, *, create: bool) -> AsyncIterator[Service]:
    budgets, limits = options.budgets, options.limits
    workers = budgets.workers or core_count()
    async with contextlib.AsyncExitStack() as stack:
        store = await stack.enter_async_context(
            open_store(
                Path(options.data), cache_size=budgets.cache_size, limits=limits, create=create
            )
        )
        pool = WorkerPool(workers, limits.max_worker_memory)
        background = WorkerPool(workers, limits.max_worker_memory, _BACKGROUND_NICENESS)
        builds = Builds(store.storage, pool, background, budgets)
        for resource in (pool, background, builds):
            stack.push_async_callback(resource.close)
        finder = BuildFinder(store.catalog)
        artifacts = Artifacts(finder, store.storage, pool)
        variables = VariableAnnotator(store.storage, pool)
        engine = Engine(finder, builds, limits.max_addresses, {"variables": lambda _: variables})
        exporter = Exporter(finder, builds, store.storage, pool, background)
        stack.push_async_callback(exporter.close)
        yield Service(store, pool, background, finder, artifacts, engine, exporter)
