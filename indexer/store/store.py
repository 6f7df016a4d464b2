"""Opens a store. Its data directory has `cache/` and `tmp/`, and unless the backends name others,
`catalog.sqlite` and `blobs/`."""

import contextlib
import importlib.util
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from indexer.base.errors import StoreError, os_cause
from indexer.base.limits import Limits
from indexer.store.backends import Backends
from indexer.store.blobs.directory import DirectoryBlobs, make_durable_directory
from indexer.store.blobs.protocol import MARK_NAME, Blobs
from indexer.store.cache.derived import DerivedCache
from indexer.store.cache.ledger import LEDGER_NAME
from indexer.store.cache.space import CacheSpace
from indexer.store.catalog.database import Database, NoRoomError
from indexer.store.catalog.drivers.reserve import Reserve
from indexer.store.catalog.drivers.sqlite import SqliteDatabase
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.sources import SourceCatalog
from indexer.store.maintenance.pairing import check_unpaired, pair
from indexer.store.scratch import sweep
from indexer.store.storage import Storage

CATALOG_NAME = "catalog.sqlite"
_RESERVE_NAME = "catalog.reserve"
OWN_NAMES = frozenset(
    ["blobs", "cache", "tmp", LEDGER_NAME, _RESERVE_NAME]
    + [CATALOG_NAME + end for end in ("", "-wal", "-shm", "-journal")]
)
# How much of the reserve is released at a time to open the catalog on a full disk. SQLite's index
# of its log needs half of this. The rest of the reserve is kept for `gc`.
_ROOM_TO_OPEN = 64 << 10
_EMBEDDED = Backends()


@dataclass(frozen=True)
class Store:
    directory: Path
    backends: Backends
    catalog: Catalog
    sources: SourceCatalog
    storage: Storage

    @property
    def reserve(self) -> Reserve:
        return Reserve(self.directory / _RESERVE_NAME)


@contextlib.asynccontextmanager
async def open_store(
    directory: Path,
    *,
    cache_size: int | None,
    limits: Limits,
    create: bool,
    backends: Backends = _EMBEDDED,
) -> AsyncIterator[Store]:
    """Without `create`, a place that holds no store is an error: it is most likely a typo.

    A `cache_size` becomes the cache's budget for all who use it. None leaves the budget as it is.
    """
    directory = Path(os.path.realpath(directory))  # resolve() raises on a loop of links
    scratch = directory / "tmp"
    try:
        if not create and not backends.catalog and not (directory / CATALOG_NAME).exists():
            raise StoreError(f"there is no store at {directory}: `symserver index` makes one")
        if backends.are_embedded and (directory / "blobs" / MARK_NAME).exists():
            raise StoreError(f"the store at {directory} has its catalog elsewhere: give --catalog")
        make_durable_directory(directory if backends.blobs else directory / "blobs")
        sweep(scratch)
    except OSError as error:
        raise StoreError(f"cannot use {directory} as a store: {os_cause(error)}") from error
    space = CacheSpace.of_store(directory, cache_size)
    blobs, derived = _open_files(directory, backends.blobs, DerivedCache(space))
    database = await _open_database(directory, backends.catalog, create)
    try:
        if backends.are_embedded:
            await check_unpaired(database)
        else:
            await pair(database, blobs, backends.blobs or str(directory / "blobs"))
        catalog, storage = Catalog(database, blobs), Storage(blobs, derived, scratch, limits)
        store = Store(directory, backends, catalog, SourceCatalog(catalog), storage)
        if create and not backends.catalog:
            store.reserve.refill()
        space.ledger.record_budget()
        space.sweep_partial_files()
        yield store
    finally:
        space.overflow.sweep(0)
        await database.close()


def _open_files(
    directory: Path, url: str | None, cache: DerivedCache
) -> tuple[Blobs, DerivedCache]:
    if url is None:
        return DirectoryBlobs(directory / "blobs"), cache
    _require("obstore", "blobs")
    from indexer.store.blobs.bucket import Bucket
    from indexer.store.blobs.bucket_blobs import BucketBlobs
    from indexer.store.cache.shared import SharedCache

    bucket = Bucket(url)
    return BucketBlobs(bucket, cache), SharedCache(cache.space, bucket)


async def _open_database(directory: Path, url: str | None, create: bool) -> Database:
    if url is not None:
        _require("asyncpg", "catalog")
        from indexer.store.catalog.drivers.postgres import PostgresDatabase

        return await PostgresDatabase.open(url, create=create)
    while True:
        try:
            return await SqliteDatabase.open(directory / CATALOG_NAME)
        except NoRoomError:
            if not Reserve(directory / _RESERVE_NAME).release(_ROOM_TO_OPEN):
                raise


def _require(library: str, setting: str) -> None:
    if importlib.util.find_spec(library) is None:
        raise StoreError(
            f"--{setting} needs {library}: install symserver with `pip install '.[cluster]'`"
        )
