"""Reads a catalog's rows in pages and adds them to another catalog, for `symserver migrate`.

A file's id differs between catalogs, so the rows that belong to a file travel with its digest.
"""

from collections.abc import AsyncIterator, Collection
from typing import Any

from indexer.store.catalog.database import Reader, Transaction, fetch_in, placeholders
from indexer.store.catalog.origins import ORIGIN_COLUMNS
from indexer.store.catalog.records import SOURCE_COLUMNS
from indexer.store.catalog.repositories import indexes

_ROWS_PER_PAGE = 200
# For each table that is read in pages: the columns that order the pages, and the other columns.
_PAGED = {
    "files": (
        "id",
        "digest, size, build_id, stored_size, trust, added_at, facts, has_dwarf, layout_hash,"
        " code_hash, awaits_sources, facts_version",
    ),
    "offered_sources": (
        "name, path, digest",
        "size, stored_size, trust, member, mtime, kind, members, package_release, added_at,"
        " is_private, family",
    ),
    "visits": ("directory, name", "fingerprint, error, retry, scan_version"),
    "uses": ("build_id", "used_at"),
    "pins": ("build_id", ""),
    "tokens": ("name", "hash, scopes, created_at"),
    "repositories": ("key", indexes.COLUMNS.removeprefix("key, ")),
    "repository_indexes": ("key", "revision, content"),
}
# For each table whose rows belong to a file: the columns that order them, and the columns to copy.
_OF_FILES = {
    "aliases": ("alias", "alias"),
    "needs": ("companion", "companion"),
    "origins": ("id", f"{ORIGIN_COLUMNS}, family, name, package, stated_package"),
    "sources": ("name", SOURCE_COLUMNS),
}
_ON_CONFLICT = {
    "files": "(digest) DO UPDATE SET trust = excluded.trust WHERE excluded.trust > files.trust",
    "uses": "(build_id) DO UPDATE SET used_at = excluded.used_at"
    " WHERE excluded.used_at > uses.used_at",
}

Row = dict[str, Any]
Page = dict[str, list[Row]]  # by table


async def pages(reader: Reader, table: str) -> AsyncIterator[Page]:
    """A page of `files` also has the rows of other tables that belong to those files."""
    key, others = _PAGED[table]
    columns = f"{key}, {others}".removesuffix(", ")
    condition, last = "", ()
    most = 1 if table == "repository_indexes" else _ROWS_PER_PAGE  # an index takes megabytes
    while rows := await reader.fetch(
        f"SELECT {columns} FROM {table} {condition} ORDER BY {key} LIMIT {most}", *last
    ):
        page = {table: _named(columns, rows)}
        if table == "files":
            page |= await _rows_of(reader, {row.pop("id"): row["digest"] for row in page[table]})
        elif table == "repository_indexes":
            # A value of the type `bytes` would be taken for a path, and shortened.
            page[table] = [row | {"content": memoryview(row["content"])} for row in page[table]]
        yield page
        width = key.count(",") + 1
        condition, last = f"WHERE ({key}) > ({placeholders(width)})", rows[-1][:width]


def blobs_of(page: Page) -> set[str]:
    """The digests of the blobs that the rows refer to."""
    return {row["digest"] for rows in page.values() for row in rows if "digest" in row}


async def insert(transaction: Transaction, page: Page, without_blobs: Collection[str]) -> None:
    """Adds the rows that the catalog lacks, but for those that refer to the given blobs."""
    for table, rows in page.items():
        if not rows:
            continue
        if table in _OF_FILES:
            values = f"SELECT {placeholders(len(rows[0]) - 1)}, id FROM files WHERE digest = ?"
        else:
            values = f"VALUES ({placeholders(len(rows[0]))})"
        await transaction.execute_many(
            f"INSERT INTO {table} ({', '.join(rows[0])}) {values}"
            f" ON CONFLICT {_ON_CONFLICT.get(table, 'DO NOTHING')}",
            [list(row.values()) for row in rows if row.get("digest") not in without_blobs],
        )


async def _rows_of(reader: Reader, digests_by_id: dict[int, str]) -> Page:
    page = {}
    for table, (order, columns) in _OF_FILES.items():
        query = f"SELECT {columns}, file FROM {table} WHERE file IN ({{}}) ORDER BY {order}"
        rows = _named(f"{columns}, file", await fetch_in(reader, query, digests_by_id))
        page[table] = [row | {"file": digests_by_id[row["file"]]} for row in rows]
    return page


def _named(columns: str, rows: list[Any]) -> list[Row]:
    return [dict(zip(columns.split(", "), row, strict=True)) for row in rows]
