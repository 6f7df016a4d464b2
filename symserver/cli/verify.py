"""Reads every stored file back and checks it. Indexing a damaged file's origin again heals it."""

import argparse
import asyncio

from indexer.scan.summary import Progress
from indexer.store.verify import Verification, verify
from symserver.cli.config import Settings
from symserver.cli.console import count, format_size, say, say_json
from symserver.cli.progress import show_progress
from symserver.cli.stores import store_of, worker_count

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
            say(f"  to heal it, index again: {damage.origins[0]}")
        verdict = f"{len(result.damaged):,} damaged" if result.damaged else "all sound"
        say(f"Checked {count(result.files, 'file')}, {format_size(result.bytes)}: {verdict}.")
    return int(bool(result.damaged))


async def _verify(settings: Settings, progress: Progress) -> Verification:
    async with store_of(settings) as store:
        progress.add_work(_STAGE, (await store.catalog.totals()).size)
        return await verify(store, worker_count(settings), lambda n: progress.advance(_STAGE, n))
