"""Deletes the builds that are past max_age or max_store_size, those used longest ago first, and
what crashes left behind. With neither limit it deletes no build. It may run beside a server."""

import argparse
import asyncio
import logging
import time
from typing import TYPE_CHECKING

from indexer.base.errors import Error
from indexer.inputs.options import Retention
from indexer.retention.deletion import CollectionReport, collect
from indexer.store.catalog.database import Database
from indexer.store.catalog.properties import read_time, write_time
from indexer.store.catalog.work_queue import open_queue
from symserver.cli.config import Settings
from symserver.cli.console import count, format_size, format_time, say, say_json, warn
from symserver.cli.stores import store_of

if TYPE_CHECKING:
    from symserver.symbolize.service import Service

_LAST_RUN = "last_scheduled_gc"
_SECONDS_BEFORE_RETRY = 3600

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-age", metavar="TIME", help="since a build's last use, such as 90d")
    parser.add_argument("--max-store-size", metavar="SIZE", help="of the originals, such as 500GB")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    report = asyncio.run(_collect(settings, arguments.dry_run))
    if arguments.json:
        say_json(report)
    else:
        for build in report.deleted:
            say(f"{build.build_id}  last used {format_time(build.used_at)}")
        say(_describe(report, arguments.dry_run))
        if not settings.retention.max_age and not settings.retention.max_store_size:
            say("No max_age or max_store_size is set, so every build is kept.")
        elif report.deleted and not arguments.dry_run:
            say("Scans will not bring them back, but `symserver index --force` does.")
    for problem in _problems(report, settings.retention):
        warn(problem)
    return 0


async def _collect(settings: Settings, dry_run: bool) -> CollectionReport:
    async with store_of(settings) as store:
        return await collect(store, settings.retention, dry_run=dry_run)


def _describe(report: CollectionReport, dry_run: bool = False) -> str:
    delete, free = ("Would delete", "free") if dry_run else ("Deleted", "freed")
    return (
        f"{delete} {count(len(report.deleted), 'build')} and {free}"
        f" {format_size(report.freed_size)}, leaving {format_size(report.stored_size)}."
    )


def _problems(report: CollectionReport, retention: Retention) -> list[str]:
    problems = []
    if 0 < retention.max_store_size < report.stored_size:
        problems.append("the store stays above max_store_size: the rest is pinned, needed or new")
    if report.unknown_files:
        problems.append(
            f"kept {count(report.unknown_files, 'file')} in blobs/ from before this catalog:"
            " index that directory to get their builds back"
        )
    return problems


async def keep_collected(service: "Service", settings: Settings) -> None:
    """The server's schedule. Runs until it is cancelled, or returns if there is none."""
    retention = settings.retention
    database = service.store.catalog.database

    async def collect_and_log(_: object) -> None:
        report = await collect(service.store, retention)
        for build in report.deleted:
            log.info("gc: deleted build %s", build.build_id)
        if report.freed_size:
            log.info("gc: %s", _describe(report))
        for problem in _problems(report, retention):
            log.warning("gc: %s", problem)
        await write_time(database, _LAST_RUN, time.time())

    while retention.gc_interval:
        try:
            await _wait_until_due(database, retention.gc_interval)
            await service.usage.flush()
            async with open_queue(database, settings.backends.lease_time, 1) as queue:
                await queue.share({"gc": None}, collect_and_log)  # one node does it for all
            continue
        except (Error, OSError) as error:
            log.error("gc failed: %s", error)
        except Exception:  # a bug here must not end the downloads
            log.exception("gc failed")
        await asyncio.sleep(min(retention.gc_interval, _SECONDS_BEFORE_RETRY))


async def _wait_until_due(database: Database, interval: float) -> None:
    """The catalog keeps the time, or a server that restarts daily would never collect."""
    while True:
        last_run, now = await read_time(database, _LAST_RUN), time.time()
        if last_run is None or last_run > now:  # a new store, or a clock that was set back
            await write_time(database, _LAST_RUN, now)
        elif now >= last_run + interval:
            return
        else:
            await asyncio.sleep(last_run + interval - now)
