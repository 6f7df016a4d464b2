"""Copies the store that --data, --catalog and --blobs name into another, and verifies the copy. The
source is only read, and may be in use. Run it again to resume, or to copy what is new."""

import argparse
import asyncio
import os

from indexer.base.progress import Progress
from indexer.base.text import format_size
from indexer.store.backends import Backends
from indexer.store.maintenance.migrate import COPYING, VERIFYING, Migration, migrate
from symserver.cli.config import parse_setting
from symserver.cli.console import UsageError, say, say_json, warn
from symserver.cli.progress import show_progress
from symserver.settings import Settings
from symserver.stores import store_of, worker_count
from symserver.summaries import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to-catalog",
        metavar="URL",
        help="the new catalog, as postgresql://… (default: SQLite in --to-data)",
    )
    parser.add_argument(
        "--to-blobs", metavar="URL", help="the new bucket, as s3://… (default: files in --to-data)"
    )
    parser.add_argument(
        "--to-data",
        metavar="DIR",
        help="the new store's directory; needed unless --to-catalog and --to-blobs are both given",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    target = _target(arguments, settings)
    with show_progress() as progress:
        result = asyncio.run(_migrate(settings, target, progress))
    for damage in result.damaged:
        warn(f"{damage.build_id or 'companion'}: {damage.error}; the source has no sound copy")
    for error in result.catalog_problems:
        warn(error)
    if result.files_left:
        warn(f"{count(result.files_left, 'file')} came into the source meanwhile: run this again")
    if result.tokens_differing:
        names = ", ".join(result.tokens_differing)
        warn(f"the two stores differ in these tokens, which only the first run copies: {names}")
    has_failed = bool(result.damaged or result.catalog_problems or result.files_left)
    if arguments.json:
        say_json(result)
    else:
        say(
            f"Copied {count(result.blobs_copied, 'blob')}, {format_size(result.bytes_copied)}."
            f" Verified {count(result.files_verified, 'file')} in the new store:"
            f" {'some are damaged or not yet copied' if has_failed else 'all sound'}."
        )
    return int(has_failed)


def _target(arguments: argparse.Namespace, source: Settings) -> Settings:
    data, catalog, blobs = (
        value and parse_setting(name, value, f"--to-{name}")
        for name in ("data", "catalog", "blobs")
        for value in [getattr(arguments, f"to_{name}")]
    )
    if not data and not (catalog and blobs):
        raise UsageError("migrate needs --to-data DIR, or both --to-catalog and --to-blobs")
    target = source.changed(data=data or source.data, backends=Backends(catalog, blobs))
    for part in ("catalog", "blobs"):
        old, new = (
            getattr(each.backends, part) or os.path.realpath(each.data_directory)
            for each in (source, target)
        )
        if old == new:
            raise UsageError(
                f"the new store needs a place of its own for its {part}: the source, which"
                " SYMSERVER_* variables and the configuration also name, has the same"
            )
    return target


async def _migrate(old: Settings, new: Settings, progress: Progress) -> Migration:
    async with store_of(old) as source, store_of(new, create=True) as target:
        size = (await source.catalog.totals()).size
        for stage in (COPYING, VERIFYING):
            progress.add_work(stage, size)
        return await migrate(source, target, worker_count(old), progress.advance)
