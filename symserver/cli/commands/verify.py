"""Reads every stored file back and checks it. Indexing or uploading its original again heals a
damaged one."""

import argparse
import asyncio
import contextlib

from indexer.base.errors import StoreError
from indexer.base.progress import Progress
from indexer.base.text import format_size
from indexer.store.catalog.origins import UPLOAD_PREFIX
from indexer.store.maintenance.verify import Verification, verify
from symserver.cli.console import say, say_json
from symserver.cli.progress import show_progress
from symserver.settings import Settings
from symserver.stores import store_of, worker_count
from symserver.summaries import count

_STAGE = "Verifying"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        result = asyncio.run(_verify(settings, progress))
    if arguments.json:
        say_json(result)
    else:
        for damage in result.damaged:
            say(f"{damage.build_id or 'companion'}: {damage.error}")
            for origin in damage.origins[:1]:
                name = origin.removeprefix(UPLOAD_PREFIX)
                say(f"  to heal it, {'index' if name == origin else 'upload'} again: {name}")
        for error in result.catalog_problems:
            say(error)
        verdict = f"{len(result.damaged):,} damaged" if result.damaged else "all sound"
        if result.catalog_problems:
            verdict = f"{len(result.damaged):,} damaged, and the catalog is at fault"
        say(f"Checked {count(result.files, 'file')}, {format_size(result.bytes)}: {verdict}.")
    return int(bool(result.damaged or result.catalog_problems))


async def _verify(settings: Settings, progress: Progress) -> Verification:
    async with store_of(settings) as store:
        with contextlib.suppress(StoreError):  # `verify` will report the broken catalog itself
            progress.add_work(_STAGE, (await store.catalog.totals()).size)
        return await verify(store, worker_count(settings), lambda n: progress.advance(_STAGE, n))
