"""The quarantine: builds whose jobs keep killing workers are refused for a while."""

import time
from collections.abc import Iterable

import msgspec

from indexer.base.limits import Limits
from indexer.store.catalog.database import Database, Reader, retry_on_deadlock
from indexer.store.catalog.locks import Subject, exclusive, keeping
from indexer.store.manifest import Manifest, hash_key

_SELECT = (
    "SELECT f.build_id, d.deaths, d.cause, d.aside_until"
    " FROM worker_deaths d JOIN files f ON f.id = d.file WHERE d.aside_until > ?"
)


class QuarantinedBuild(msgspec.Struct, frozen=True):
    build_id: str | None
    deaths: int
    cause: str  # of the latest death
    until: int


def _key(manifest: Manifest, limits: Limits) -> str:
    """The key covers the build's files and the limits, so that changing either ends a
    quarantine."""
    return hash_key(manifest.revision, limits.decode_timeout, limits.max_worker_memory)


async def find(database: Database, manifest: Manifest, limits: Limits) -> QuarantinedBuild | None:
    query = f"{_SELECT} AND d.key = ?", int(time.time()), _key(manifest, limits)
    # A worker stands idle until this returns, so the trip to a thread is avoided where it can be.
    if (rows := database.peek(*query)) is None:
        rows = await database.fetch(*query)
    return QuarantinedBuild(*rows[0]) if rows else None


async def suspects(reader: Reader, manifests: Iterable[Manifest], limits: Limits) -> set[str]:
    """The revisions, among these, that are set aside or have deaths that count towards that."""
    now = time.time()
    rows = await reader.fetch(
        "SELECT key FROM worker_deaths WHERE died_at >= ? OR aside_until > ?",
        *(now - limits.set_aside_time, int(now)),
    )
    keys = {key for (key,) in rows}
    return {each.revision for each in manifests if keys and _key(each, limits) in keys}


async def list_all(reader: Reader) -> list[QuarantinedBuild]:
    rows = await reader.fetch(f"{_SELECT} ORDER BY f.build_id", int(time.time()))
    return [QuarantinedBuild(*row) for row in rows]


@retry_on_deadlock
async def note_death(
    database: Database, manifest: Manifest, limits: Limits, job_started: float, cause: str
) -> None:
    key, now = _key(manifest, limits), time.time()
    locks = exclusive(Subject.QUARANTINE, [key]) | keeping([manifest.primary])
    async with database.transaction(locks) as transaction:
        await transaction.fetch(
            "DELETE FROM worker_deaths WHERE died_at < ? AND aside_until <= ?",
            *(now - limits.set_aside_time, int(now)),
        )
        rows = await transaction.fetch(
            "SELECT deaths, died_at FROM worker_deaths WHERE key = ?", key
        )
        deaths, died_at = rows[0] if rows else (0, 0)
        if job_started < died_at:
            return  # one event, such as a shutdown, can end all the workers at once
        is_too_many = deaths + 1 >= limits.max_worker_deaths
        await transaction.fetch(
            "INSERT INTO worker_deaths (key, file, deaths, died_at, aside_until, cause)"
            " SELECT ?, id, ?, ?, ?, ? FROM files WHERE digest = ?"
            " ON CONFLICT (key) DO UPDATE SET deaths = excluded.deaths, died_at = excluded.died_at,"
            " aside_until = excluded.aside_until, cause = excluded.cause",
            *(key, deaths + 1, now, int(now + limits.set_aside_time) if is_too_many else 0),
            *(cause, manifest.primary),
        )
