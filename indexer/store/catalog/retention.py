"""The catalog's queries about what may be deleted. Each runs in or outside a transaction."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from indexer.store.catalog.database import (
    Database,
    Reader,
    Transaction,
    fetch_in,
    retry_on_deadlock,
)
from indexer.store.catalog.facts import decode_facts
from indexer.store.catalog.locks import Lock, Subject, exclusive, keeping
from indexer.store.catalog.uploads import stop_wanting

_BLOB_TABLES = ("files", "sources", "offered_sources")
_NAME = "coalesce(f.build_id, f.digest)"


@dataclass(frozen=True)
class RetentionUnit:
    """What is kept or deleted as one: the files of a build-id, or one file that has none."""

    name: str  # the build-id, or else the file's digest
    files: dict[str, int]  # stored sizes, by digest
    keys: frozenset[str]  # the build-id and the aliases
    needs: frozenset[str]
    needed_by: frozenset[str]  # the names of the other units that need this one
    used_at: int
    is_pinned: bool
    has_code: bool  # a build with code or symbols, as opposed to a dwz or DWO file

    @property
    def build_id(self) -> str | None:
        return None if self.name in self.files else self.name


@dataclass(frozen=True)
class UnusedOffer:
    """A package of sources, none of which is linked to a build."""

    path: bytes
    added_at: int


async def names_by_use(reader: Reader) -> list[tuple[int, str]]:
    """The name of every unit, with a lower bound on the time of its last use."""
    rows = await reader.fetch(
        f"SELECT max(f.added_at), coalesce(max(u.used_at), 0), {_NAME} FROM files f"
        f" LEFT JOIN uses u ON u.build_id = f.build_id GROUP BY {_NAME}"
    )
    return [(max(added_at, used_at), name) for added_at, used_at, name in rows]


async def names_under(reader: Reader, keys: Collection[str]) -> list[str]:
    """The names of the units that these build-ids or aliases lead to."""
    rows = await fetch_in(reader, "SELECT build_id FROM files WHERE build_id IN ({})", keys)
    rows += await fetch_in(
        reader,
        f"SELECT {_NAME} FROM aliases a JOIN files f ON f.id = a.file WHERE a.alias IN ({{}})",
        keys,
    )
    return list(dict.fromkeys(name for (name,) in rows))


async def find_unit(reader: Reader, name: str) -> RetentionUnit | None:
    rows = await reader.fetch(
        "SELECT digest, stored_size, added_at, facts FROM files WHERE build_id = ? UNION ALL"
        # `IS NULL` would have SQLite walk all the files that have no build-id.
        " SELECT digest, stored_size, added_at, facts FROM files"
        " WHERE digest = ? AND coalesce(build_id, '') = ''",
        *(name, name),
    )
    if not rows:
        return None
    facts = [decode_facts(digest, text) for digest, _, _, text in rows]
    keys = frozenset(key for file in facts for key in (file.build_id, *file.aliases) if key)
    uses = await fetch_in(reader, "SELECT used_at FROM uses WHERE build_id IN ({})", keys)
    pins = await fetch_in(reader, "SELECT 1 FROM pins WHERE build_id IN ({})", keys)
    needers = await fetch_in(
        reader,
        f"SELECT {_NAME} FROM needs n JOIN files f ON f.id = n.file WHERE n.companion IN ({{}})",
        keys,
    )
    return RetentionUnit(
        name=name,
        files={digest: stored_size for digest, stored_size, *_ in rows},
        keys=keys,
        needs=frozenset(key for file in facts for key in file.needs),
        needed_by=frozenset(needer for (needer,) in needers) - {name},
        used_at=max([row[2] for row in rows] + [used_at for (used_at,) in uses]),
        is_pinned=bool(pins),
        has_code=any(file.build_id and (file.is_executable or file.symbol_count) for file in facts),
    )


async def linked_sources(reader: Reader, unit: RetentionUnit) -> list[tuple[str, int, bytes]]:
    """The digest, stored size and package of each source that is linked to the unit's files."""
    return await fetch_in(
        reader,
        "SELECT s.digest, s.stored_size, s.path FROM sources s JOIN files f ON f.id = s.file"
        " WHERE f.digest IN ({})",
        unit.files,
    )


async def count_links(reader: Reader, packages: Collection[bytes]) -> dict[bytes, int]:
    query = "SELECT path, count(*) FROM sources WHERE path IN ({}) GROUP BY path"
    return dict(await fetch_in(reader, query, packages))


async def offered_sources(reader: Reader, packages: Collection[bytes]) -> list[tuple[str, int]]:
    """The digest and stored size of each source that these packages offer."""
    query = "SELECT digest, stored_size FROM offered_sources WHERE path IN ({})"
    return await fetch_in(reader, query, packages)


async def unlinked_offers(reader: Reader, path: bytes | None = None) -> list[UnusedOffer]:
    only, parameters = ("", ()) if path is None else ("WHERE path = ?", (path,))
    rows = await reader.fetch(
        f"SELECT path, max(added_at) FROM offered_sources o {only} GROUP BY path"
        " HAVING NOT EXISTS (SELECT 1 FROM sources s WHERE s.path = o.path)",
        *parameters,
    )
    return [UnusedOffer(*row) for row in rows]


async def count_references(reader: Reader, digests: Collection[str]) -> Counter[str]:
    """Counts the rows that refer to each blob. A blob with no row is left out."""
    counts: Counter[str] = Counter()
    for table in _BLOB_TABLES:
        query = f"SELECT digest, count(*) FROM {table} WHERE digest IN ({{}}) GROUP BY digest"
        counts.update(dict(await fetch_in(reader, query, digests)))
    return counts


async def stored_size(reader: Reader) -> int:
    """The total size of the blobs that have a row, each counted once."""
    rows = " UNION ALL ".join(f"SELECT digest, stored_size FROM {table}" for table in _BLOB_TABLES)
    [(size,)] = await reader.fetch(
        "SELECT coalesce(sum(size), 0) FROM"
        f" (SELECT max(stored_size) AS size FROM ({rows}) r GROUP BY digest) b"
    )
    return int(size)


def locks_to_delete(step: RetentionUnit | UnusedOffer) -> set[Lock]:
    """Keeps out the writers that would add to it, use it, pin it or come to need it."""
    if isinstance(step, UnusedOffer):
        return exclusive(Subject.PACKAGE, [step.path])
    return exclusive(Subject.FILE, [*step.keys, *step.files])


async def delete_unit(transaction: Transaction, unit: RetentionUnit) -> dict[str, int]:
    """Deletes rows only. Returns the stored size of each blob that they named."""
    sources = await linked_sources(transaction, unit)
    await fetch_in(transaction, "DELETE FROM files WHERE digest IN ({})", unit.files)
    await stop_wanting(transaction, unit.files)
    await transaction.fetch("DELETE FROM uses WHERE build_id = ?", unit.name)
    packages = {package for _, _, package in sources}
    packages -= (await count_links(transaction, packages)).keys()
    offered = await delete_offers(transaction, packages)
    return unit.files | {digest: size for digest, size, _ in sources} | offered


async def delete_offers(transaction: Transaction, packages: Collection[bytes]) -> dict[str, int]:
    blobs = dict(await offered_sources(transaction, packages))
    await fetch_in(transaction, "DELETE FROM offered_sources WHERE path IN ({})", packages)
    return blobs


@retry_on_deadlock
async def note_uses(database: Database, build_ids: Collection[str]) -> None:
    async with database.transaction(keeping(build_ids)) as transaction:
        await transaction.execute_many(
            "INSERT INTO uses (build_id, used_at) VALUES (?, ?)"
            " ON CONFLICT (build_id) DO UPDATE SET used_at = excluded.used_at",
            [(build_id, int(time.time())) for build_id in sorted(build_ids)],
        )


async def pins(reader: Reader) -> list[str]:
    return [key for (key,) in await reader.fetch("SELECT build_id FROM pins ORDER BY build_id")]


@retry_on_deadlock
async def set_pinned(database: Database, keys: Collection[str], is_pinned: bool) -> None:
    async with database.transaction(keeping(keys)) as transaction:
        await transaction.execute_many(
            "INSERT INTO pins (build_id) VALUES (?) ON CONFLICT DO NOTHING"
            if is_pinned
            else "DELETE FROM pins WHERE build_id = ?",
            [(key,) for key in keys],
        )


async def earliest_addition(reader: Reader) -> int | None:
    [(added_at,)] = await reader.fetch("SELECT min(added_at) FROM files")
    return None if added_at is None else int(added_at)
