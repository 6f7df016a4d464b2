"""What an extra process answers from: the catalog, the blobs, and tables that are in the cache.

Whatever needs a worker or a download raises `NotWarmError` here, and is left to the main process.
"""

import contextlib
import dataclasses
import resource
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn

from indexer.base.workers.pool import WorkerPool
from indexer.tables.running.runner import JobRunner
from symserver.artifacts.files import Artifacts
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.misses import Misses
from symserver.artifacts.repositories.repository_files import RepositoryFiles
from symserver.artifacts.upstreams import Upstreams
from symserver.settings import Settings
from symserver.symbolize.batch import incomplete_answers
from symserver.symbolize.builds import Counts, OpenBuilds
from symserver.symbolize.engine import Engine
from symserver.symbolize.lookup import Lookup
from symserver.symbolize.service import Service, open_service
from symserver.web.metrics.activity import Activity
from symserver.web.metrics.processes import Tally
from symserver.wire.request import Request


class NotWarmError(Exception):
    """It is no `Error`, so that nothing on its way out turns it into an answer."""


@dataclasses.dataclass
class _Counted:
    addresses: int = 0
    misses: Misses = dataclasses.field(default_factory=Misses)


# The main process counts a request that it is given afresh. So these counts of a request are set
# aside until it is certain to be answered here.
_SET_ASIDE: ContextVar[_Counted] = ContextVar("set_aside")


class _NoPool(WorkerPool):
    async def run(self, *arguments: Any, **options: Any) -> NoReturn:  # type: ignore[override]
        raise NotWarmError


class _NoRepositoryFiles(RepositoryFiles):
    def may_offer(self, build_id: str) -> bool:
        return self.are_configured

    async def is_listed(self, key: str) -> bool:
        raise NotWarmError

    async def fetch_file(self, *arguments: Any, **options: Any) -> bool:
        if self.are_configured:
            raise NotWarmError
        return False


class _NoUpstreams(Upstreams):
    async def fetch_file(self, *arguments: Any, **options: Any) -> bool:
        if self.are_configured:
            raise NotWarmError
        return False


class _MissesSetAside(Misses):
    def note(self, build_id: str, times: int = 1) -> None:
        if (counted := _SET_ASIDE.get(None)) is None:
            super().note(build_id, times)
        else:
            counted.misses.note(build_id, times)


class _WarmEngine(Engine):
    def plan(self, request: Request) -> list[Lookup]:
        if request.variables or request.source_lines:
            raise NotWarmError
        before = self.counts.addresses
        lookups = super().plan(request)
        _SET_ASIDE.get().addresses += self.counts.addresses - before
        self.counts.addresses = before
        return lookups


@contextlib.asynccontextmanager
async def open_warm_service(settings: Settings) -> AsyncIterator[Service]:
    """Only its `engine`, `finder`, `artifacts` and `tokens` may be used."""
    async with open_service(settings, create=False) as whole:
        store, pool = whole.store, _NoPool(1, 0)
        runner = JobRunner(pool, store)
        finder = StoredBuildFinder(
            store.catalog,
            whole.usage,
            _NoRepositoryFiles(whole.offered, whole.fetcher),
            _NoUpstreams(settings.federation, store, pool, settings.scan),
        )
        finder.misses = _MissesSetAside()
        builds = OpenBuilds(runner, runner, settings.budgets)
        try:
            yield dataclasses.replace(
                whole,
                finder=finder,
                artifacts=Artifacts(finder, store.storage, pool),
                engine=_WarmEngine(finder, builds, runner, whole.sources),
            )
        finally:
            await builds.close()


class TallyKeeper:
    def __init__(self, service: Service, activity: Activity) -> None:
        self._counts = service.engine.counts
        self._misses = service.finder.misses
        self._activity = activity
        self._incomplete: Counter[str] = Counter()
        self._cpu_seconds = 0.0

    @contextlib.contextmanager
    def counting_if_warm(self) -> Iterator[None]:
        token = _SET_ASIDE.set(counted := _Counted())
        try:
            yield
        except* NotWarmError:
            counted = _Counted()
            raise
        finally:
            _SET_ASIDE.reset(token)
            self._counts.addresses += counted.addresses
            for build_id, times in counted.misses.counts.items():
                self._misses.note(build_id, times)

    def take(self) -> Tally:
        """What has been counted since the last call."""
        incomplete, cpu_seconds = Counter(incomplete_answers()), time.process_time()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        tally = Tally(
            dict(self._activity.responses),
            dict(vars(self._counts)),
            incomplete - self._incomplete,
            self._misses.counts.copy(),
            cpu_seconds - self._cpu_seconds,
            pages * resource.getpagesize(),
        )
        self._activity.responses.clear()
        vars(self._counts).update(vars(Counts()))
        self._misses.counts.clear()
        self._incomplete, self._cpu_seconds = incomplete, cpu_seconds
        return tally
