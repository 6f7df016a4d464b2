"""Shows what the store holds, when it was last scanned, and which files and builds failed."""

import argparse
import asyncio

import msgspec

from indexer.base.text import format_size, path_text
from indexer.store.backends import without_secrets
from indexer.store.cache.health import CacheProblem
from indexer.store.catalog import quarantine
from indexer.store.catalog.records import ScanRecord
from symserver.artifacts.overview import failed_files
from symserver.cli.console import format_time, say, say_json
from symserver.settings import Settings
from symserver.stores import store_of
from symserver.summaries import count
from symserver.wire.status import FailedFile


class _Status(msgspec.Struct, kw_only=True):
    data: str
    catalog: str | None
    blobs: str | None
    builds: int
    builds_with_dwarf: int
    files: int
    size: int
    stored_size: int
    cache_size: int
    cache_budget: int
    cache_problem: CacheProblem | None
    last_scan: ScanRecord | None
    failed: list[FailedFile]
    conflicts: list[str]
    set_aside: list[quarantine.QuarantinedBuild]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    status = asyncio.run(_gather(settings))
    if arguments.json:
        say_json(status)
        return 0
    share = f" ({status.stored_size / status.size:.0%})" if status.size else ""
    say(f"Store      {status.data}")
    for label, url in (("Catalog", status.catalog), ("Blobs", status.blobs)):
        if url:
            say(f"{label:<11}{url}")
    say(f"Builds     {status.builds:,}, of which {status.builds_with_dwarf:,} with DWARF")
    say(
        f"Files      {status.files:,}: {format_size(status.size)},"
        f" stored as {format_size(status.stored_size)}{share}"
    )
    say(f"Cache      {format_size(status.cache_size)} of {format_size(status.cache_budget)}")
    if status.cache_problem:
        say(f"  {status.cache_problem.message}")
    if scan := status.last_scan:
        say(f"Last scan  {format_time(scan.finished_at)}, took {scan.seconds:.1f} s")
    if status.failed:
        say(f"Failed     {count(len(status.failed), 'file')}")
    for failure in status.failed:
        say(f"  {failure.path}: {failure.error}")
    if status.conflicts:
        say(
            f"Conflicts  files with different code claim {count(len(status.conflicts), 'build-id')}"
        )
    for build_id in status.conflicts:
        say(f"  {build_id}")
    if status.set_aside:
        say(f"Set aside  {count(len(status.set_aside), 'build')} that kept ending workers")
    for build in status.set_aside:
        say(f"  {build.build_id} until {format_time(build.until)}: {build.cause}")
    return 0


async def _gather(settings: Settings) -> _Status:
    async with store_of(settings) as store:
        catalog, cache = store.catalog, store.storage.derived.health()
        return _Status(
            data=path_text(str(store.directory)),
            catalog=store.backends.catalog and without_secrets(store.backends.catalog),
            blobs=store.backends.blobs,
            **msgspec.structs.asdict(await catalog.totals()),
            cache_size=store.storage.derived.size(),
            cache_budget=cache.budget,
            cache_problem=cache.problem,
            last_scan=await catalog.last_scan(),
            failed=await failed_files(catalog),
            conflicts=await catalog.conflicts(),
            set_aside=await quarantine.list_all(catalog.database),
        )
