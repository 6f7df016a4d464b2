"""Deletes builds, beside running scans and downloads.

Rows go first, each checked again under its locks. Blobs go once that has committed, if
no row names them by then. A crash in between leaves only stray blobs.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from indexer.base.errors import Error
from indexer.base.groups import in_groups
from indexer.base.progress import Progress
from indexer.inputs.options import Retention
from indexer.retention.dropped_packages import forget_dropped_packages
from indexer.retention.plan import Plan, plan_retention
from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import (
    LongReader,
    NoRoomError,
    Transaction,
    in_batches,
    retry_on_deadlock,
)
from indexer.store.catalog.properties import read_time, write_time
from indexer.store.catalog.records import StoredFile
from indexer.store.catalog.removal import remove_unused
from indexer.store.catalog.retention import RetentionUnit, UnusedOffer
from indexer.store.manifest import find_build
from indexer.store.scratch import sweep
from indexer.store.store import Store
from indexer.tables import keys

Value = TypeVar("Value")

_ROWS_PER_TRANSACTION = 500
_CACHE_RELEASED_AT_ONCE = 64 << 20
# A blob without a row is removed only at this age. A younger one may belong to a running scan.
_STRAY_SECONDS = 86400
_CATALOG_START = "catalog_start"


class KeptError(Error):
    """A build cannot be deleted, because it is pinned or another needs it."""


class DeletedBuild(msgspec.Struct, gc=False):
    build_id: str
    used_at: int


class CollectionReport(msgspec.Struct):
    deleted: list[DeletedBuild] = []
    freed_size: int = 0
    stored_size: int = 0  # of the files that remain
    unknown_files: int = 0  # blobs without a row that are older than the catalog, and are kept


async def collect(
    store: Store, retention: Retention, *, dry_run: bool = False, progress: Progress | None = None
) -> CollectionReport:
    report = CollectionReport()
    if not dry_run:
        await asyncio.to_thread(sweep, store.storage.scratch)
    start = await _catalog_start(store, dry_run)
    try:
        await _delete_due(store, retention, report, dry_run, progress or Progress())
    except NoRoomError:
        await _sweep_strays(store, start, report, dry_run)  # so that the next run may have room
        raise
    # This lists every blob, which takes long in a large store, so builds are deleted first.
    await _sweep_strays(store, start, report, dry_run)
    if not dry_run:
        await asyncio.to_thread(store.storage.derived.trim)
        await _with_room(store, partial(forget_dropped_packages, store.catalog.database))
    return report


async def _delete_due(
    store: Store, retention: Retention, report: CollectionReport, dry_run: bool, progress: Progress
) -> None:
    database = store.catalog.database
    reader = LongReader(database)
    size = await queries.stored_size(reader)
    # The amount of work is an estimate, which ignores pins, companions and old builds' sources.
    excess = size - retention.max_store_size if retention.max_store_size else 0
    if retention.max_age:
        cutoff = max(int(time.time() - retention.max_age), 0)
        excess = max(excess, await queries.size_unused_since(reader, cutoff))
    stage = "Planning" if dry_run else "Deleting"
    progress.add_work(stage, max(excess, 0))
    planned_size, has_steps = 0, False
    async for plan in plan_retention(database, retention, size):
        added_size = plan.freed_size - planned_size
        deleted, freed_size = (
            (_builds_among(plan.steps), added_size) if dry_run else await carry_out(store, plan)
        )
        report.deleted += deleted
        report.freed_size += freed_size
        progress.advance(stage, added_size)
        planned_size, has_steps = plan.freed_size, True
    is_changed = has_steps and not dry_run
    report.stored_size = await queries.stored_size(reader) if is_changed else size - planned_size


async def delete_build(store: Store, key: str) -> bool:
    """Deletes the build, however recently it was used. Returns False if there is no such build."""
    database = store.catalog.database
    while True:
        names = (await queries.names_under(database, [key])).get(key)
        plan = Plan(LongReader(database))
        unit = await plan.find_unit(names[0]) if names else None
        if unit is None:
            return False
        if unit.is_pinned:
            raise KeptError(f"build {key} is pinned: `symserver pin --remove` releases it")
        if unit.needed_by:
            raise KeptError(f"{key} is needed by build {min(unit.needed_by)}, and goes with it")
        await plan.add_unit(unit)
        deleted, _ = await carry_out(store, plan)
        if unit.build_id is None or any(build.build_id == unit.name for build in deleted):
            return True


async def carry_out(store: Store, plan: Plan) -> tuple[list[DeletedBuild], int]:
    """Returns the builds that were deleted and the bytes freed. A step is skipped if its build has
    been used, pinned or changed since the plan was made."""
    done = []
    freed_size = 0
    for steps in in_groups(plan.steps, _row_count, _ROWS_PER_TRANSACTION):
        units = [step for step in steps if isinstance(step, RetentionUnit)]
        derived = await _derived_prefixes(store, units)
        deleted, blobs = await _with_room(store, partial(_delete_all_rows, store, steps))
        done += deleted
        freed_size += await _remove_blobs(store, blobs)
        stale = [prefix for unit in deleted for prefix in derived[unit.name]]
        await asyncio.to_thread(store.storage.derived.discard, stale)
    if not store.backends.catalog:
        await asyncio.to_thread(store.reserve.refill)
    return _builds_among(done), freed_size


def _row_count(step: RetentionUnit | UnusedOffer) -> int:
    return step.source_count + (len(step.files) if isinstance(step, RetentionUnit) else 0)


async def _with_room(store: Store, write: Callable[[], Awaitable[Value]]) -> Value:
    """Retries `write` on a full disk, where even deleting rows needs space. It frees the catalog's
    reserve first, and then parts of the cache."""

    def make_room() -> bool:
        return store.reserve.release() or store.storage.derived.release(_CACHE_RELEASED_AT_ONCE)

    while True:
        try:
            return await write()
        except NoRoomError:
            if not await asyncio.to_thread(make_room):
                raise


@retry_on_deadlock
async def _delete_all_rows(
    store: Store, steps: Sequence[RetentionUnit | UnusedOffer]
) -> tuple[list[RetentionUnit], dict[str, int]]:
    """Returns the units that were deleted, and the stored size of each blob that the rows named."""
    locks = [lock for step in steps for lock in queries.locks_to_delete(step)]
    async with store.catalog.database.transaction(locks) as transaction:
        packages = [
            step.path
            for step in steps
            if isinstance(step, UnusedOffer)
            and await queries.unlinked_offers(transaction, step.path) == [step]
        ]
        units = await _unchanged(transaction, [s for s in steps if isinstance(s, RetentionUnit)])
        blobs = await queries.delete_offers(transaction, packages)
        return units, blobs | await queries.delete_units(transaction, units)


async def _unchanged(
    transaction: Transaction, planned: Sequence[RetentionUnit]
) -> list[RetentionUnit]:
    """The units that may still be deleted, as they are now."""
    units = await queries.find_units(transaction, [step.name for step in planned])
    going: dict[str, RetentionUnit] = {}
    for step in planned:
        current = units.get(step.name)
        if current is None or current.is_pinned or not current.needed_by <= going.keys():
            continue
        # The transaction has locked only the keys and files that the plan knew of.
        is_same = current.keys == step.keys and current.files.keys() == step.files.keys()
        if is_same and current.used_at <= step.used_at:
            going[step.name] = current
    return list(going.values())


async def _remove_blobs(store: Store, sizes: Mapping[str, int]) -> int:
    """Removes the blobs that no row refers to, and returns their total size."""
    freed_size = 0
    for _, digests in in_batches(sizes):
        unused = await remove_unused(store.catalog.database, store.storage.blobs, digests)
        freed_size += sum(sizes[digest] for digest in unused)
    return freed_size


async def _catalog_start(store: Store, dry_run: bool) -> float:
    database = store.catalog.database
    start = await read_time(database, _CATALOG_START)
    if start is None:
        start = await queries.earliest_addition(LongReader(database)) or time.time()
        if not dry_run:
            await _with_room(store, partial(write_time, database, _CATALOG_START, start))
    return start


async def _sweep_strays(
    store: Store, start: float, report: CollectionReport, dry_run: bool
) -> None:
    """A blob that is older than the catalog's `start` is not a leftover of a crash. Its catalog was
    lost, and it can still be indexed again, so it is kept."""
    reader, now = LongReader(store.catalog.database), time.time()
    pages = store.storage.blobs.pages()
    while (page := await asyncio.to_thread(lambda: next(pages, None))) is not None:
        known = await queries.count_references(reader, [blob.digest for blob in page])
        strays = [blob for blob in page if blob.digest not in known]
        report.unknown_files += sum(blob.written_at < start for blob in strays)
        sizes = {
            blob.digest: blob.stored_size
            for blob in strays
            if start <= blob.written_at < now - _STRAY_SECONDS
        }
        report.freed_size += sum(sizes.values()) if dry_run else await _remove_blobs(store, sizes)


class _FilesReadAhead:
    def __init__(self, files: Mapping[str, list[StoredFile]]) -> None:
        self._files = files

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        return {key: self._files[key] for key in keys if key in self._files}


async def _derived_prefixes(store: Store, units: Sequence[RetentionUnit]) -> dict[str, list[str]]:
    """By each unit's name, the keys of the cache files to remove with it. Its GSYM files and the
    tables of its earlier revisions are not listed: they go when the cache is trimmed."""
    # Page indexes and cached blocks are named after a file.
    prefixes = {unit.name: [digest[:32] for digest in unit.files] for unit in units}
    builds = [unit for unit in units if unit.build_id]
    wanted = {key for unit in builds for key in (unit.name, *unit.needs)}
    index = _FilesReadAhead(await store.catalog.files_for(wanted))
    for unit in builds:
        if build := await find_build(index, unit.name):
            manifest = build.manifest
            tables = manifest.revision, keys.unit_map(manifest), keys.symbols(manifest)
            prefixes[unit.name] += tables
    return prefixes


def _builds_among(steps: Sequence[RetentionUnit | UnusedOffer]) -> list[DeletedBuild]:
    units = (step for step in steps if isinstance(step, RetentionUnit))
    return [DeletedBuild(unit.build_id, unit.used_at) for unit in units if unit.build_id]
