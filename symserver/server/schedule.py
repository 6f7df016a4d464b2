"""The duties of a running server. To add one, yield it from `duties`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial

from aiohttp import web

from indexer.base.errors import StoreError
from indexer.base.progress import LoggedProgress
from indexer.ingest.named import report_named_files
from indexer.ingest.refresh import refresh_facts
from indexer.ingest.scanner import scan
from indexer.retention.deletion import collect
from indexer.store.catalog.database import Database
from indexer.store.catalog.properties import read_time, write_time
from indexer.store.catalog.work_queue import open_queue
from indexer.store.spilled_set import SpilledSet
from symserver.server.cache_watch import SECONDS_BETWEEN_CACHE_CHECKS, CacheWatch
from symserver.server.duty import Duty
from symserver.server.repository_watch import SECONDS_BETWEEN_REPOSITORY_CHECKS, RepositoryWatch
from symserver.summaries import (
    collection_warnings,
    describe_collection,
    describe_scan,
    scan_warnings,
)
from symserver.symbolize.service import Service
from symserver.web.context import SERVICE
from symserver.web.http.idle import IDLE_WATCH
from symserver.web.metrics.activity import ACTIVITY, Activity

_LAST_GC = "last_scheduled_gc"
_SECONDS_BEFORE_GC_RETRY = 3600
_SECONDS_BETWEEN_REFRESHES = 3600
_SECONDS_BEFORE_PREFETCH_RETRY = 300
_SECONDS_BETWEEN_TOKEN_READS = 1

log = logging.getLogger(__name__)


def duties(app: web.Application, rescan: asyncio.Event) -> Iterator[Duty]:
    """Those that the settings call for. Setting `rescan` starts a scan."""
    service = app[SERVICE]
    settings = service.options
    yield from duties_of_each_process(app)
    cache_watch = CacheWatch(service.store.storage.derived)
    yield Duty("checking the cache", cache_watch.check, SECONDS_BETWEEN_CACHE_CHECKS)
    if settings.paths:
        scan_paths = partial(_scan, service, app[ACTIVITY])
        yield Duty("the scan", scan_paths, settings.rescan_interval or None, rescan)
    if service.offered.are_configured:
        check = RepositoryWatch(service.offered).check
        yield Duty("refreshing repositories", check, SECONDS_BETWEEN_REPOSITORY_CHECKS)
    if service.offered.are_configured and settings.mirroring.prefetch:
        prefetch = Duty("prefetching", partial(_prefetch, service), _SECONDS_BEFORE_PREFETCH_RETRY)
        service.offered.on_new_index(prefetch.wake.set)
        yield prefetch
    yield Duty("refreshing facts", partial(_refresh_facts, service), _SECONDS_BETWEEN_REFRESHES)
    if interval := settings.retention.gc_interval:
        # Each run first waits until gc is due, so this pause only delays a retry after an error.
        pause = min(interval, _SECONDS_BEFORE_GC_RETRY)
        yield Duty("gc", partial(_collect_when_due, service), pause)


def duties_of_each_process(app: web.Application) -> Iterator[Duty]:
    """The only ones that an extra process has too."""
    service, idle_watch = app[SERVICE], app[IDLE_WATCH]
    yield Duty("closing idle connections", idle_watch.close_idle, idle_watch.check_interval)
    if service.store.catalog.database.is_shared:
        yield Duty("reading tokens", partial(_read_tokens, service), _SECONDS_BETWEEN_TOKEN_READS)


async def _scan(service: Service, activity: Activity) -> None:
    settings, is_first = service.options, not activity.scans.total()
    try:
        async with activity.scanning(service.store.catalog.database):
            progress = LoggedProgress(partial(log.info, "scan: %s"))
            with contextlib.closing(SpilledSet()) as added:
                summary = await scan(
                    *(service.store, service.background, settings.paths, settings.scan),
                    *(progress, added),
                )
            activity.files_read += summary.files_read
        await report_named_files(
            service.store, service.background, settings.paths, settings.scan, summary
        )
        for warning in scan_warnings(summary):
            log.warning("%s", warning)
        if is_first or summary.files_added:
            log.info("%s", describe_scan(summary))
    finally:
        service.finder.hold_misses(0)
        await service.background.release_idle()


async def _prefetch(service: Service) -> None:
    for failure in (await service.prefetcher.run()).failures:
        log.warning("prefetch: %s", failure)


async def _refresh_facts(service: Service) -> None:
    if warning := await refresh_facts(service.store, service.background):
        log.warning("%s", warning)
    await service.background.release_idle()


async def _collect_when_due(service: Service) -> None:
    retention, database = service.options.retention, service.store.catalog.database

    async def collect_and_log(_: object) -> None:
        progress = LoggedProgress(partial(log.info, "gc: %s"))
        report = await collect(service.store, retention, progress=progress)
        for build in report.deleted:
            log.info("gc: deleted build %s", build.build_id)
        if report.freed_size:
            log.info("gc: %s", describe_collection(report))
        for warning in collection_warnings(report, retention):
            log.warning("gc: %s", warning)
        await write_time(database, _LAST_GC, time.time())

    await _wait_until_gc_is_due(database, retention.gc_interval)
    await service.usage.flush()
    async with open_queue(database, service.options.backends.lease_time, 1) as queue:
        await queue.share({"gc": None}, collect_and_log)  # one node does it for all


async def _wait_until_gc_is_due(database: Database, interval: float) -> None:
    """The catalog has the last run's time, so that restarts do not keep putting gc off."""
    while True:
        last_run, now = await read_time(database, _LAST_GC), time.time()
        if last_run is None or last_run > now:  # a new store, or a clock that was set back
            await write_time(database, _LAST_GC, now)
        elif now >= last_run + interval:
            return
        else:
            await asyncio.sleep(last_run + interval - now)


async def _read_tokens(service: Service) -> None:
    """In an outage the tokens that were last read still work, so none may be long out of date."""
    with contextlib.suppress(StoreError):  # an outage would otherwise be logged every second
        await service.tokens.all()
