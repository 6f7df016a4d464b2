"""Joins the catalog queries of concurrent lookups, such as those of a request's many modules."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from indexer.base.errors import StoreError, UnavailableError
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.records import StoredFile

# With two, a lone lookup need not wait until the thousands that came just before it are answered.
_BATCHES_AT_ONCE = 2
_LOOKUPS_PER_QUERY = 250


class _Lookup(NamedTuple):
    keys: Collection[str]
    answer: asyncio.Future[dict[str, list[StoredFile]]]


class BatchedFiles:
    """No timer is involved: a batch has the lookups that arrive before it gets its turn. A lookup
    never joins a query that has started, which might not see a write that came before the lookup.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._turns = asyncio.Semaphore(_BATCHES_AT_ONCE)
        self._waiting: list[_Lookup] = []
        self._batches: set[asyncio.Task[None]] = set()

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        if not keys:
            return {}
        if not self._waiting:
            batch = asyncio.create_task(self._answer_waiting())
            self._batches.add(batch)
            batch.add_done_callback(self._batches.discard)
        lookup = _Lookup(keys, asyncio.get_running_loop().create_future())
        self._waiting.append(lookup)
        return await lookup.answer

    async def _answer_waiting(self) -> None:
        async with self._turns:
            lookups, self._waiting = self._waiting, []
            for start in range(0, len(lookups), _LOOKUPS_PER_QUERY):
                await self._answer(lookups[start : start + _LOOKUPS_PER_QUERY])

    async def _answer(self, lookups: list[_Lookup]) -> None:
        try:
            wanted = {key for lookup in _still_awaited(lookups) for key in lookup.keys}
            found = await self._catalog.files_for(wanted)
        except Exception as error:
            may_be_one_row = isinstance(error, StoreError) and not isinstance(
                error, UnavailableError
            )
            for lookup in lookups:
                if may_be_one_row and len(lookups) > 1:
                    await self._answer([lookup])  # a damaged row must fail only its own build
                elif not lookup.answer.done():
                    lookup.answer.set_exception(error)
        else:
            for keys, answer in _still_awaited(lookups):
                answer.set_result({key: found[key] for key in keys if key in found})


def _still_awaited(lookups: list[_Lookup]) -> list[_Lookup]:
    return [lookup for lookup in lookups if not lookup.answer.done()]
