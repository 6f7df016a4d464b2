"""Reads, in a few queries, what a plan is likely to ask about its next page of units."""

from collections.abc import Collection, Sequence

from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import Reader
from indexer.store.catalog.retention import LinkedSource, RetentionUnit

# A large program names thousands of sources, and a page of such programs would fill memory.
_MOST_SOURCES = 20_000


class Lookahead:
    """Answers from what `load` has read, and asks the catalog about anything else."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._units: dict[str, RetentionUnit | None] = {}
        self._names: dict[str, list[str]] = {}
        self._sources: dict[str, list[LinkedSource]] = {}
        self._references: dict[str, int] = {}

    async def load(self, names: Collection[str]) -> None:
        units = await self.units(names)
        units += await self.companions({key for unit in units for key in unit.needs})
        room, chosen = _MOST_SOURCES, []
        for unit in units:
            if unit.source_count <= room:
                room -= unit.source_count
                chosen.append(unit)
        self._sources = await queries.linked_sources(self._reader, chosen)
        digests = {digest for unit in units for digest in unit.files}
        await self.references(digests.union(s.digest for of in self._sources.values() for s in of))

    async def units(self, names: Collection[str]) -> list[RetentionUnit]:
        """Leaves out the names that the catalog does not have."""
        if unread := [name for name in names if name not in self._units]:
            self._units |= dict.fromkeys(unread) | await queries.find_units(self._reader, unread)
        return [unit for name in names if (unit := self._units[name])]

    async def companions(self, keys: Collection[str]) -> list[RetentionUnit]:
        if unread := [key for key in keys if key not in self._names]:
            found = await queries.names_under(self._reader, unread)
            self._names |= {key: found.get(key, []) for key in unread}
        return await self.units(dict.fromkeys(n for key in sorted(keys) for n in self._names[key]))

    async def sources(self, unit: RetentionUnit) -> Sequence[LinkedSource]:
        if unit.name in self._sources:
            return self._sources[unit.name]
        return (await queries.linked_sources(self._reader, [unit]))[unit.name]

    async def references(self, digests: Collection[str]) -> dict[str, int]:
        """How many rows refer to each blob."""
        if unread := [digest for digest in digests if digest not in self._references]:
            counts = await queries.count_references(self._reader, unread)
            self._references |= {digest: counts[digest] for digest in unread}
        return {digest: self._references[digest] for digest in digests}
