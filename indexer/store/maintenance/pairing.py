"""Checks that a catalog and its blobs belong together, when the settings name them separately.

With the blobs of another store, every build would seem damaged, and `gc` would delete the blobs
because they have no rows.
"""

import asyncio
import secrets

from indexer.base.errors import StoreError
from indexer.store.blobs.protocol import MARK_NAME, Blobs
from indexer.store.catalog import properties
from indexer.store.catalog.database import Database
from indexer.store.catalog.files import has_any_file

_PROPERTY = "store_id"


async def check_unpaired(database: Database) -> None:
    """Refuses a SQLite catalog whose blobs are in a bucket, when it is opened without --blobs."""
    if await properties.read(database, _PROPERTY):
        raise StoreError("this store keeps its files in a bucket: give --blobs")


async def pair(database: Database, blobs: Blobs, place: str) -> None:
    """Writes one id into a new catalog and its blobs, or checks that their ids match. Any number of
    nodes may do this at once."""
    # A node writes the catalog's id, then the blobs' mark, and only then any file. Reading in the
    # opposite order therefore never finds a file without a mark in a sound store.
    has_files = await has_any_file(database)
    mark = await asyncio.to_thread(blobs.read_mark)
    if mark is None and has_files:
        await asyncio.to_thread(lambda: next(blobs.pages(), None))  # raises if there is no bucket
        raise StoreError(
            f"the catalog's files are not in {place}: give the --blobs that it was filled with,"
            " or copy the store with `symserver migrate`"
        )
    if mark is None:
        await properties.write(database, _PROPERTY, secrets.token_hex(16), replace=False)
    store_id = await properties.read(database, _PROPERTY)
    if mark is None and store_id:
        await asyncio.to_thread(blobs.write_mark, store_id)
    elif mark != store_id:
        raise StoreError(
            f"{place} belongs to another catalog, as its {MARK_NAME} says: give that --catalog"
        )
