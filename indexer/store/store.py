"""Opens a data directory: `catalog.sqlite`, `blobs/`, `cache/` and `tmp/`."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from indexer.base.errors import StoreError, os_cause
from indexer.base.limits import Limits
from indexer.store.blobs import DirectoryBlobs
from indexer.store.catalog import Catalog
from indexer.store.derived import DerivedCache
from indexer.store.scratch import sweep
from indexer.store.source_catalog import SourceCatalog
from indexer.store.sqlite import SqliteDatabase
from indexer.store.storage import Storage

CATALOG_NAME = "catalog.sqlite"
OWN_NAMES = frozenset(
    ["blobs", "cache", "tmp", *(CATALOG_NAME + end for end in ("", "-wal", "-shm", "-journal"))]
)


@dataclass(frozen=True)
class Store:
    directory: Path
    catalog: Catalog
    sources: SourceCatalog
    storage: Storage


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
        (directory / "blobs").mkdir(parents=True, exist_ok=True)
        sweep(scratch)
    except OSError as error:
        raise StoreError(f"cannot use {directory} as a store: {os_cause(error)}") from error
    blobs = DirectoryBlobs(directory / "blobs")
    catalog = Catalog(await SqliteDatabase.open(directory / CATALOG_NAME), blobs)
    derived = DerivedCache(directory / "cache", scratch, cache_size)
    storage = Storage(blobs, derived, scratch, limits)
    try:
        yield Store(directory, catalog, SourceCatalog(catalog), storage)
    finally:
        await catalog.close()
