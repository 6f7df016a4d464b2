"""Opens a data directory: `catalog.sqlite`, `blobs/`, `cache/` and `tmp/`."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from indexer.base.errors import StoreError, os_cause
from indexer.base.limits import Limits
from indexer.store.blobs import DirectoryBlobs, make_durable_directory
from indexer.store.catalog import Catalog
from indexer.store.database import NoRoomError
from indexer.store.derived import DerivedCache
from indexer.store.reserve import Reserve
from indexer.store.scratch import sweep
from indexer.store.source_catalog import SourceCatalog
from indexer.store.sqlite import SqliteDatabase
from indexer.store.storage import Storage

CATALOG_NAME = "catalog.sqlite"
_RESERVE_NAME = "catalog.reserve"
OWN_NAMES = frozenset(
    ["blobs", "cache", "tmp", _RESERVE_NAME]
    + [CATALOG_NAME + end for end in ("", "-wal", "-shm", "-journal")]
)
# SQLite's index of its log takes half of this. The rest of the reserve stays for `gc`.
_ROOM_TO_OPEN = 64 << 10


@dataclass(frozen=True)
class Store:
    directory: Path
    catalog: Catalog
    sources: SourceCatalog
    storage: Storage

    @property
    def reserve(self) -> Reserve:
        return Reserve(self.directory / _RESERVE_NAME)


@contextlib.asynccontextmanager
async def open_store(
    directory: Path, *, cache_size: int, limits: Limits, create: bool
) -> AsyncIterator[Store]:
    """Without `create`, a directory that holds no store is an error: it is most likely a typo."""
    directory = Path(os.path.realpath(directory))  # resolve() raises on a loop of links
    scratch = directory / "tmp"
    try:
        if not create and not (directory / CATALOG_NAME).exists():
            raise StoreError(f"there is no store at {directory}: `symserver index` makes one")
        make_durable_directory(directory / "blobs")
        sweep(scratch)
    except OSError as error:
        raise StoreError(f"cannot use {directory} as a store: {os_cause(error)}") from error
    blobs = DirectoryBlobs(directory / "blobs")
    catalog = Catalog(await _open_database(directory), blobs)
    derived = DerivedCache(directory / "cache", scratch, cache_size)
    storage = Storage(blobs, derived, scratch, limits)
    try:
        store = Store(directory, catalog, SourceCatalog(catalog), storage)
        if create:
            store.reserve.refill()
        yield store
    finally:
        await catalog.close()


async def _open_database(directory: Path) -> SqliteDatabase:
    while True:
        try:
            return await SqliteDatabase.open(directory / CATALOG_NAME)
        except NoRoomError:
            if not Reserve(directory / _RESERVE_NAME).release(_ROOM_TO_OPEN):
                raise
