"""Stores every ELF file with a build-id that is found in the given files, trees and packages.
Unchanged files are not opened. From cron, a pass that adds nothing prints only new errors.
A container that is named as a PATH and cannot be opened is an error on every run.
With --repository, it refreshes the repositories' indexes and fetches what --prefetch names."""

import argparse
import asyncio
import contextlib
import signal
import sys
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from indexer.base.progress import Progress
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.named import report_named_files
from indexer.ingest.refresh import refresh_facts
from indexer.ingest.scanner import scan
from indexer.ingest.summary import ScanSummary
from indexer.store.spilled_set import SpilledSet
from symserver.cli.config import add_scan_arguments
from symserver.cli.console import UsageError, json_text, say, warn
from symserver.cli.progress import show_progress
from symserver.settings import Settings
from symserver.start_up import fork_workers_from_here
from symserver.stores import store_of, worker_count
from symserver.summaries import describe_scan, scan_warnings

if TYPE_CHECKING:
    from symserver.cli.refreshing import RefreshSummary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan_arguments(parser)
    parser.add_argument("--force", action="store_true", help="read unchanged files too")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only new errors")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.paths and not arguments.repositories and not arguments.prefetch:
        # Whoever indexes one build should not have to wait for the configuration's repositories.
        settings = settings.changed(repositories=(), prefetch=())
    if settings.mirroring.prefetch and not settings.mirroring.repositories:
        raise UsageError("prefetch needs a --repository, or `repositories` in the configuration")
    if not settings.paths and not settings.mirroring.repositories:
        raise UsageError("index needs a PATH, or `paths` in the configuration, or a --repository")
    fork_workers_from_here()
    with contextlib.closing(SpilledSet()) as added:
        return _index_and_report(arguments, settings.changed(force=arguments.force), added)


def _index_and_report(arguments: argparse.Namespace, settings: Settings, added: SpilledSet) -> int:
    try:
        with show_progress(not arguments.quiet) as progress:
            summary, refreshed = asyncio.run(_index(settings, progress, added))
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    for warning in scan_warnings(summary):
        warn(warning)
    has_failed = any(failure.new for failure in summary.failed)
    for error in refreshed.errors() if refreshed else ():
        warn(error)
        has_failed = True
    if arguments.json:
        _print_json(asdict(summary) | (asdict(refreshed) if refreshed else {}), added)
    elif not arguments.quiet:
        if settings.paths and (sys.stdout.isatty() or summary.files_added):
            say(describe_scan(summary))
        if refreshed and (sys.stdout.isatty() or refreshed.packages_prefetched):
            for line in refreshed.lines():
                say(line)
    return int(has_failed)


def _print_json(summary: dict[str, object], added: SpilledSet) -> None:
    """Fills in the empty `build_ids` a page at a time, since there may be millions."""
    before, opening, after = json_text(summary).partition(b'"build_ids":[')
    write = sys.stdout.buffer.write
    write(before + opening)
    for number, page in enumerate(added.pages()):
        write((b"," if number else b"") + json_text(page)[1:-1])
    write(after + b"\n")


async def _index(
    settings: Settings, progress: Progress, added: SpilledSet
) -> tuple[ScanSummary, "RefreshSummary | None"]:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    summary = await _scan(settings, progress, added) if settings.paths else ScanSummary()
    if not settings.mirroring.repositories:
        return summary, None
    from symserver.cli.refreshing import refresh_repositories

    return summary, await refresh_repositories(settings)


async def _scan(settings: Settings, progress: Progress, added: SpilledSet) -> ScanSummary:
    pool = WorkerPool(worker_count(settings), settings.limits.max_worker_memory)
    async with store_of(settings, create=True) as store:
        try:
            summary = await scan(store, pool, settings.paths, settings.scan, progress, added)
            await report_named_files(store, pool, settings.paths, settings.scan, summary)
            if warning := await refresh_facts(store, pool):
                warn(warning)
            return summary
        finally:
            await pool.close()
