"""Stores every ELF file with a build-id that is found in the given files, trees and packages.
Unchanged files are not opened. From cron, a pass that adds nothing prints only new problems."""

import argparse
import asyncio
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace

from indexer.base.pool import WorkerPool
from indexer.ingest.scanner import scan
from indexer.ingest.summary import Progress, ScanSummary
from symserver.cli.config import Settings
from symserver.cli.console import UsageError, count, format_size, say, say_json, warn
from symserver.cli.progress import show_progress
from symserver.cli.stores import store_of, worker_count


def add_scan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file, package or directory")
    parser.add_argument(
        "--prepare", action="store_true", default=None, help="also build whole lookup tables"
    )
    parser.add_argument(
        "--exclude", action="append", metavar="REGEX", help="skip the paths that it matches"
    )
    parser.add_argument(
        "--follow-symlinks", action="store_true", default=None, help="follow links inside trees"
    )
    parser.add_argument(
        "--source-root",
        action="append",
        dest="source_roots",
        metavar="DIR",
        help="a further directory from which sources may be copied",
    )
    parser.add_argument("--workers", metavar="N", help="worker processes (default: one a core)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan_arguments(parser)
    parser.add_argument("--force", action="store_true", help="read unchanged files too")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only new problems")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if not settings.paths:
        raise UsageError("index needs a PATH, or `paths` in the configuration")
    settings = replace(settings, scan=replace(settings.scan, force=arguments.force))
    try:
        with show_progress(not arguments.quiet) as progress:
            summary = asyncio.run(_index(settings, progress))
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    for problem in new_problems(summary):
        warn(problem)
    has_failed = any(failure.new for failure in summary.failed)
    if arguments.json:
        say_json(summary)
    elif not arguments.quiet and (sys.stdout.isatty() or summary.files_added):
        say(describe(summary))
    return int(has_failed)


async def _index(settings: Settings, progress: Progress) -> ScanSummary:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    pool = WorkerPool(worker_count(settings), settings.limits.max_worker_memory)
    async with store_of(settings, create=True) as store:
        try:
            return await scan(store, pool, settings.paths, settings.scan, progress)
        finally:
            await pool.close()


def new_problems(summary: ScanSummary) -> Iterator[str]:
    for failure in summary.failed:
        if failure.new:
            yield f"{failure.path}: {failure.error}"
    for build_id in summary.conflicts:
        yield f"files with different code claim build-id {build_id}; only one is served"


def describe(summary: ScanSummary) -> str:
    parts = [
        f"Saw {count(summary.files_seen, 'file')} ({summary.files_unchanged:,} unchanged)"
        f" in {summary.seconds:.1f} s"
    ]
    if summary.files_added:
        parts.append(
            f"added {count(summary.files_added, 'ELF file')}"
            f" of {count(len(summary.build_ids), 'build')},"
            f" {format_size(summary.bytes_added)} stored as {format_size(summary.bytes_stored)}"
        )
    else:
        parts.append("added nothing")
    optional = {
        f"found {count(summary.sources_found, 'source')}": summary.sources_found,
        f"prepared {count(summary.builds_prepared, 'build')}": summary.builds_prepared,
        f"skipped {count(summary.elf_files_without_id, 'ELF file')} with no build-id": (
            summary.elf_files_without_id
        ),
        f"other indexers read {count(summary.files_read_elsewhere, 'file')}": (
            summary.files_read_elsewhere
        ),
        f"left {count(summary.files_changing, 'changing file')} for later": summary.files_changing,
        f"{len(summary.failed):,} failed (`symserver status` lists them)": len(summary.failed),
    }
    return "; ".join(parts + [words for words, number in optional.items() if number]) + "."
