"""Deletes builds, beside running scans and downloads.

Rows go first, each checked again under its locks. Blobs go once that has committed, if
no row names them by then. A crash in between leaves only stray blobs.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from indexer.base.errors import Error
from indexer.inputs.options import Retention
from indexer.retention.plan import Plan, plan_retention
from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import NoRoomError, Transaction, in_batches, retry_on_deadlock
from indexer.store.catalog.properties import read_time, write_time
from indexer.store.catalog.removal import remove_unused
from indexer.store.catalog.retention import RetentionUnit, UnusedOffer
from indexer.store.manifest import find_build
from indexer.store.scratch import sweep
from indexer.store.store import Store
from indexer.tables import keys

Value = TypeVar("Value")

_STEPS_PER_TRANSACTION = 32
_CACHE_RELEASED_AT_ONCE = 64 << 20
# A blob without a row is removed only at this age. A younger one may belong to a running scan.
_STRAY_SECONDS = 86400
_CATALOG_START = "catalog_start"


class KeptError(Error):
    """A build cannot be deleted, because it is pinned or another needs it."""


class DeletedBuild(msgspec.Struct):
    build_id: str
    used_at: int


class CollectionReport(msgspec.Struct):
    deleted: list[DeletedBuild] = []
    freed_size: int = 0
    stored_size: int = 0  # of the files that remain
    unknown_files: int = 0  # blobs without a row that are older than the catalog, and are kept


async def collect(store: Store, retention: Retention, *, dry_run: bool = False) -> CollectionReport:
    database = store.catalog.database
    report = CollectionReport()
    if not dry_run:
        await asyncio.to_thread(sweep, store.storage.scratch)
    await _sweep_strays(store, report, dry_run)
    size = await queries.stored_size(database)
    plan = await plan_retention(database, retention, size)
    if dry_run:
        report.deleted = _builds_among(plan.steps)
        report.freed_size += plan.freed_size
        report.stored_size = size - plan.freed_size
        return report
    report.deleted, freed_size = await carry_out(store, plan)
    report.freed_size += freed_size
    report.stored_size = await queries.stored_size(database) if plan.steps else size
    await asyncio.to_thread(store.storage.derived.trim)
    return report


async def delete_build(store: Store, key: str) -> bool:
    """Deletes the build, however recently it was used. Returns False if there is no such build."""
    database = store.catalog.database
    while True:
        names = await queries.names_under(database, [key])
        unit = await queries.find_unit(database, names[0]) if names else None
        if unit is None:
            return False
        if unit.is_pinned:
            raise KeptError(f"build {key} is pinned: `symserver pin --remove` releases it")
        if unit.needed_by:
            raise KeptError(f"{key} is needed by build {min(unit.needed_by)}, and goes with it")
        plan = Plan(database)
        await plan.add_unit(unit)
        deleted, _ = await carry_out(store, plan)
        if unit.build_id is None or any(build.build_id == unit.name for build in deleted):
            return True


async def carry_out(store: Store, plan: Plan) -> tuple[list[DeletedBuild], int]:
    """Returns the builds that were deleted and the bytes freed. A step is skipped if its build has
    been used, pinned or changed since the plan was made."""
    done = []
    freed_size = 0
    for start in range(0, len(plan.steps), _STEPS_PER_TRANSACTION):
        steps = plan.steps[start : start + _STEPS_PER_TRANSACTION]
        derived = [await _derived_prefixes(store, step) for step in steps]
        outcomes = await _with_room(store, partial(_delete_all_rows, store, steps))
        blobs: dict[str, int] = {}
        stale = []
        for step, prefixes, released in zip(steps, derived, outcomes, strict=True):
            if released:
                done.append(step)
                blobs |= released
                stale += prefixes
        freed_size += await _remove_blobs(store, blobs)
        await asyncio.to_thread(store.storage.derived.discard, stale)
    if not store.backends.catalog:
        await asyncio.to_thread(store.reserve.refill)
    return _builds_among(done), freed_size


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
) -> list[dict[str, int]]:
    locks = [lock for step in steps for lock in queries.locks_to_delete(step)]
    async with store.catalog.database.transaction(locks) as transaction:
        return [await _delete_rows(transaction, step) for step in steps]


async def _delete_rows(
    transaction: Transaction, step: RetentionUnit | UnusedOffer
) -> dict[str, int]:
    if isinstance(step, UnusedOffer):
        is_unchanged = await queries.unlinked_offers(transaction, step.path) == [step]
        return await queries.delete_offers(transaction, [step.path]) if is_unchanged else {}
    current = await queries.find_unit(transaction, step.name)
    if current is None or current.is_pinned or current.needed_by:
        return {}
    if current.used_at > step.used_at or current.files.keys() != step.files.keys():
        return {}
    if current.keys != step.keys:
        return {}  # its new alias is not locked
    return await queries.delete_unit(transaction, current)


async def _remove_blobs(store: Store, sizes: Mapping[str, int]) -> int:
    """Removes the blobs that no row refers to, and returns their total size."""
    freed_size = 0
    for _, digests in in_batches(sizes):
        unused = await remove_unused(store.catalog.database, store.storage.blobs, digests)
        freed_size += sum(sizes[digest] for digest in unused)
    return freed_size


async def _sweep_strays(store: Store, report: CollectionReport, dry_run: bool) -> None:
    database = store.catalog.database
    now = time.time()
    # A blob that is older than the catalog is not a leftover of a crash. Its catalog was lost, and
    # it can still be indexed again, so it is kept.
    start = await read_time(database, _CATALOG_START)
    if start is None:
        start = await queries.earliest_addition(database) or now
        if not dry_run:
            await _with_room(store, partial(write_time, database, _CATALOG_START, start))
    pages = store.storage.blobs.pages()
    while (page := await asyncio.to_thread(lambda: next(pages, None))) is not None:
        known = await queries.count_references(database, [blob.digest for blob in page])
        strays = [blob for blob in page if blob.digest not in known]
        report.unknown_files += sum(blob.written_at < start for blob in strays)
        sizes = {
            blob.digest: blob.stored_size
            for blob in strays
            if start <= blob.written_at < now - _STRAY_SECONDS
        }
        report.freed_size += sum(sizes.values()) if dry_run else await _remove_blobs(store, sizes)


async def _derived_prefixes(store: Store, step: RetentionUnit | UnusedOffer) -> list[str]:
    """The keys of the cache files to remove with a build. Its GSYM files and the tables of its
    earlier revisions are not listed: they go when the cache is trimmed."""
    if isinstance(step, UnusedOffer):
        return []
    prefixes = [digest[:32] for digest in step.files]  # inflated sections, cached blocks
    if step.build_id and (build := await find_build(store.catalog, step.build_id)):
        manifest = build.manifest
        prefixes += [manifest.revision, keys.unit_map(manifest), keys.symbols(manifest)]
    return prefixes


def _builds_among(steps: Sequence[RetentionUnit | UnusedOffer]) -> list[DeletedBuild]:
    units = (step for step in steps if isinstance(step, RetentionUnit))
    return [DeletedBuild(unit.build_id, unit.used_at) for unit in units if unit.build_id]
