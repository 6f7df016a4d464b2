"""Shows what the store holds, when it was last scanned, which files and builds failed, and how its
repositories are doing."""

import argparse
import asyncio

from msgspec.structs import asdict, replace

from indexer.base.text import format_size, path_text
from indexer.repositories.package_table import index_key
from indexer.store.backends import without_secrets
from indexer.store.catalog.repositories.indexes import RepositoryRecord, list_repositories
from indexer.store.store import Store
from symserver.artifacts.overview import store_status
from symserver.artifacts.repositories.offered_overview import summarize_repository
from symserver.artifacts.repositories.offered_packages import declared_repositories
from symserver.cli.console import format_time, say, say_json
from symserver.settings import Settings
from symserver.stores import store_of
from symserver.summaries import count
from symserver.wire.inventory.status import LocalStatus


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
    for repository in status.repositories:
        when = format_time(repository.refreshed_at) if repository.refreshed_at else "never"
        say(f"Repository {summarize_repository(repository)}; last refreshed {when}")
        if repository.error:
            say(f"  {repository.error}")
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


async def _gather(settings: Settings) -> LocalStatus:
    async with store_of(settings) as store:
        repositories = await _repositories(settings, store)
        shared = await store_status(store, await store.catalog.totals(), repositories)
        return LocalStatus(
            # A server goes by its running total, but a command has the time to list the cache.
            **asdict(replace(shared, cache_size=store.storage.derived.size())),
            data=path_text(str(store.directory)),
            catalog=store.backends.catalog and without_secrets(store.backends.catalog),
            blobs=store.backends.blobs,
            conflicts=await store.catalog.conflicts(),
        )


async def _repositories(settings: Settings, store: Store) -> list[RepositoryRecord]:
    """Those of the settings, or without such settings all that the store has a record of."""
    stored = await list_repositories(store.catalog.database)
    if declared := {index_key(each): each.name for each in declared_repositories(settings)}:
        by_key = {record.key: record for record in stored}
        return [by_key.get(key) or RepositoryRecord(key, name) for key, name in declared.items()]
    latest = {record.name: record for record in stored}  # changed keys leave an older record
    return [latest[name] for name in sorted(latest)]
