"""Deletes builds, the least recently used first, until max_age and max_store_size are met. With
neither limit it deletes only the files that crashes left behind. It may run beside a server."""

import argparse
import asyncio

from indexer.base.progress import LoggedProgress, Progress
from indexer.retention.deletion import CollectionReport, collect
from symserver.cli.config import add_setting_flags
from symserver.cli.console import format_time, say, say_json, warn
from symserver.cli.progress import show_progress
from symserver.settings import Settings
from symserver.stores import store_of
from symserver.summaries import collection_warnings, describe_collection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting_flags(parser, "--max-age TIME", "--max-store-size SIZE")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    with show_progress(otherwise=LoggedProgress(warn)) as progress:
        report = asyncio.run(_collect(settings, arguments.dry_run, progress))
    if arguments.json:
        say_json(report)
    else:
        for build in report.deleted:
            say(f"{build.build_id}  last used {format_time(build.used_at)}")
        say(describe_collection(report, arguments.dry_run))
        if not settings.retention.max_age and not settings.retention.max_store_size:
            say("No max_age or max_store_size is set, so every build is kept.")
        elif report.deleted and not arguments.dry_run:
            say("Scans will not bring them back, but `symserver index --force` does.")
    for warning in collection_warnings(report, settings.retention):
        warn(warning)
    return 0


async def _collect(settings: Settings, dry_run: bool, progress: Progress) -> CollectionReport:
    async with store_of(settings) as store:
        return await collect(store, settings.retention, dry_run=dry_run, progress=progress)
