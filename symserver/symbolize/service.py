"""Opens a store with everything that answers from it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from indexer.base.workers.pool import WorkerPool
from indexer.store.catalog.tokens import Tokens
from indexer.store.store import Store
from indexer.tables.running.runner import JobRunner
from symserver.artifacts.files import Artifacts
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.repositories.offered_packages import OfferedPackages
from symserver.artifacts.repositories.package_fetcher import PackageFetcher
from symserver.artifacts.repositories.prefetch import Prefetcher
from symserver.artifacts.repositories.repository_files import RepositoryFiles
from symserver.artifacts.source_packages import SourcePackages
from symserver.artifacts.sources import Sources
from symserver.artifacts.upstreams import Upstreams
from symserver.artifacts.usage import Usage
from symserver.settings import Settings
from symserver.stores import store_of, worker_count
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.engine import Engine
from symserver.symbolize.exports import Exporter
from symserver.symbolize.kept_units import KeepingBuilds

# Workers run at a lower priority than the event loop, since every request waits for that.
_LOOKUP_NICENESS, _BACKGROUND_NICENESS = 8, 16


@dataclass(frozen=True)
class Service:
    options: Settings
    store: Store
    pool: WorkerPool
    runner: JobRunner  # runs its jobs in `pool`
    # Scans and whole tables have a pool of their own, so that a lookup never queues behind them.
    background: WorkerPool
    # This pool parses users' traces and profiles. Its jobs wait for lookups, so they would deadlock
    # if they could fill one of the other two pools.
    input_pool: WorkerPool
    finder: StoredBuildFinder
    artifacts: Artifacts
    engine: Engine
    exporter: Exporter
    sources: Sources
    upstreams: Upstreams
    offered: OfferedPackages
    fetcher: PackageFetcher
    prefetcher: Prefetcher
    usage: Usage
    tokens: Tokens


@contextlib.asynccontextmanager
async def open_service(
    options: Settings, *, create: bool, keeps_units: bool = False
) -> AsyncIterator[Service]:
    """`keeps_units` is for a process that will end soon: see `kept_units.py`."""
    budgets, limits = options.budgets, options.limits
    workers = worker_count(options)
    async with contextlib.AsyncExitStack() as stack:
        store = await stack.enter_async_context(store_of(options, create=create))
        pool = WorkerPool(workers, limits.max_worker_memory, _LOOKUP_NICENESS)
        background = WorkerPool(workers, limits.max_worker_memory, _BACKGROUND_NICENESS)
        input_pool = WorkerPool(workers, limits.max_worker_memory, _LOOKUP_NICENESS)
        runner, background_runner = JobRunner(pool, store), JobRunner(background, store)
        builds = (KeepingBuilds if keeps_units else OpenBuilds)(runner, background_runner, budgets)
        for resource in (pool, background, input_pool, builds):
            stack.push_async_callback(resource.close)
        usage = Usage(store.catalog.database, options.retention.max_age)
        upstreams = Upstreams(options.federation, store, background, options.scan)
        stack.push_async_callback(usage.close)
        stack.push_async_callback(upstreams.close)
        offered = OfferedPackages(options, store)
        stack.push_async_callback(offered.close)
        fetcher = PackageFetcher(options, store, offered)
        stack.push_async_callback(fetcher.close)
        repositories = RepositoryFiles(offered, fetcher)
        finder = StoredBuildFinder(store.catalog, usage, repositories, upstreams)
        source_packages = SourcePackages(options, store, runner, background, offered, fetcher)
        stack.push_async_callback(source_packages.close)
        sources = Sources(finder, store, pool, options.scan, source_packages, upstreams)
        artifacts = Artifacts(finder, store.storage, pool)
        engine = Engine(finder, builds, runner, sources)
        exporter = Exporter(finder, builds, runner, background_runner)
        stack.push_async_callback(exporter.close)
        yield Service(
            options,
            store,
            pool,
            runner,
            background,
            input_pool,
            finder,
            artifacts,
            engine,
            exporter,
            sources,
            upstreams,
            offered,
            fetcher,
            Prefetcher(options.mirroring, store.catalog, offered, repositories, fetcher),
            usage,
            Tokens(store.catalog.database),
        )
