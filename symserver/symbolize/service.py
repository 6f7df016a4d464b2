"""Opens a store with everything that answers from it."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from indexer.base.pool import WorkerPool
from indexer.store.catalog.tokens import Tokens
from indexer.store.store import Store
from indexer.tables.runner import JobRunner
from symserver.artifacts.files import Artifacts
from symserver.artifacts.finder import BuildFinder
from symserver.artifacts.sources import Sources
from symserver.artifacts.upstreams import Upstreams
from symserver.artifacts.usage import Usage
from symserver.settings import Settings
from symserver.stores import store_of, worker_count
from symserver.symbolize.annotations import Annotator
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.engine import Engine
from symserver.symbolize.exports import Exporter
from symserver.symbolize.source_lines import SourceLines
from symserver.symbolize.variables import VariableAnnotator
from symserver.wire.request import Request

# The event loop comes first, since every request waits for it.
_LOOKUP_NICENESS, _BACKGROUND_NICENESS = 8, 16


@dataclass(frozen=True)
class Service:
    options: Settings
    store: Store
    pool: WorkerPool
    runner: JobRunner  # of that pool
    # For scans and whole tables, so that a lookup never queues behind one.
    background: WorkerPool
    # For users' traces. Its jobs wait for the other two pools, and so must not fill either.
    input_pool: WorkerPool
    finder: BuildFinder
    artifacts: Artifacts
    engine: Engine
    exporter: Exporter
    sources: Sources
    upstreams: Upstreams
    usage: Usage
    tokens: Tokens


@contextlib.asynccontextmanager
async def open_service(options: Settings, *, create: bool) -> AsyncIterator[Service]:
    budgets, limits = options.budgets, options.limits
    workers = worker_count(options)
    async with contextlib.AsyncExitStack() as stack:
        store = await stack.enter_async_context(store_of(options, create=create))
        pool = WorkerPool(workers, limits.max_worker_memory, _LOOKUP_NICENESS)
        background = WorkerPool(workers, limits.max_worker_memory, _BACKGROUND_NICENESS)
        input_pool = WorkerPool(workers, limits.max_worker_memory, _LOOKUP_NICENESS)
        runner, background_runner = JobRunner(pool, store), JobRunner(background, store)
        builds = OpenBuilds(runner, background_runner, budgets)
        for resource in (pool, background, input_pool, builds):
            stack.push_async_callback(resource.close)
        usage = Usage(store.catalog.database, options.retention.max_age)
        upstreams = Upstreams(options.federation, store, background, options.scan)
        stack.push_async_callback(usage.close)
        stack.push_async_callback(upstreams.close)
        finder = BuildFinder(store.catalog, usage, upstreams)
        sources = Sources(finder, store, pool, options.scan, upstreams)
        artifacts = Artifacts(finder, store.storage, pool)
        variables = VariableAnnotator(runner)
        annotators: dict[str, Callable[[Request], Annotator]] = {
            "variables": lambda _: variables,
            "source_lines": lambda request: SourceLines(sources, request.source_lines),
        }
        engine = Engine(finder, builds, limits, annotators)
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
            usage,
            Tokens(store.catalog.database),
        )
