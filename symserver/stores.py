"""Opens the store that the settings name."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from indexer.base.processors import usable_cores
from indexer.store.store import Store, open_store
from symserver.settings import Settings


def store_of(settings: Settings, *, create: bool = False) -> AbstractAsyncContextManager[Store]:
    return open_store(
        Path(settings.data_directory),
        cache_size=settings.budgets.cache_size,
        limits=settings.limits,
        create=create,
        backends=settings.backends,
    )


def worker_count(settings: Settings) -> int:
    return settings.budgets.workers or usable_cores()
