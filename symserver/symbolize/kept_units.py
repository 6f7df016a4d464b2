"""Keeps the units that a command has decoded in the cache, for the commands that follow it.

A server holds them in memory, and in time prepares the whole build. A command ends too soon for
either, so each profile of one program would decode the same units again.
"""

import asyncio
import threading
from collections.abc import Collection, Sequence

import msgspec

from indexer.base.limits import Budgets
from indexer.base.source import Bytes
from indexer.store.cache.derived import DerivedCache
from indexer.store.manifest import Manifest, hash_key
from indexer.store.storage import Storage
from indexer.tables import jobs, keys
from indexer.tables.running.runner import JobRunner
from symserver.symbolize.batch import Batch
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.open_build import OpenBuild, Tables, by_unit, read_table


class KeptUnits:
    """Each job's frame table is one file, and a build's list says which file has each unit.

    The list is only a guide. If two commands write it at once, or a file has been evicted, the
    units concerned are decoded again.
    """

    def __init__(self, storage: Storage) -> None:
        self._cache = DerivedCache(storage.derived.space)  # other nodes have no use for these
        self._limits = storage.limits
        self._writing = threading.Lock()

    def has_any(self, manifest: Manifest) -> bool:
        return self._cache.has(self._key(manifest, "list"))

    def read(self, manifest: Manifest, units: Collection[int]) -> list[Tables]:
        listed = self._list(manifest)
        names = dict.fromkeys(listed[unit] for unit in units if unit in listed)
        found = (read_table(self._cache, self._key(manifest, name)) for name in names)
        return [by_unit(data) for data in found if data is not None]

    def keep(self, manifest: Manifest, units: Sequence[int], table: Bytes) -> None:
        name = hash_key(*units)
        if self._cache.keep(self._key(manifest, name), table):
            with self._writing:
                listed = self._list(manifest) | dict.fromkeys(units, name)
                self._cache.keep(self._key(manifest, "list"), msgspec.msgpack.encode(listed))

    def _list(self, manifest: Manifest) -> dict[int, str]:
        data = self._cache.read(self._key(manifest, "list"))
        return {} if data is None else msgspec.msgpack.decode(data, type=dict[int, str])

    def _key(self, manifest: Manifest, name: str) -> str:
        return f"{manifest.revision}-frames-kept-{name}-{keys.of_limits(self._limits)}"


class KeepingBuilds(OpenBuilds):
    """Keeps whole units only. A partial decode answers for no other addresses than its own."""

    def __init__(self, runner: JobRunner, background: JobRunner, budgets: Budgets) -> None:
        super().__init__(runner, background, budgets)
        self._kept = KeptUnits(runner.storage)

    async def look_for_shared(self, build: OpenBuild, batch: Batch) -> None:
        wanted = [unit for unit in batch.units if unit not in build.tables]
        if wanted and self._kept.has_any(build.manifest):
            for tables in await asyncio.to_thread(self._kept.read, build.manifest, wanted):
                self._keep(build, tables)
        await super().look_for_shared(build, batch)

    async def _decode_in_own_job(
        self, manifest: Manifest, units: Sequence[int]
    ) -> jobs.Done[bytes]:
        """Small builds are not kept, since a file would cost more than decoding them again."""
        done = await super()._decode_in_own_job(manifest, units)
        await asyncio.to_thread(self._kept.keep, manifest, units, done.value)
        return done
