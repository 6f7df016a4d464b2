"""What the server has in memory for one build, and what that costs."""

import asyncio
import mmap
import random
import resource
import weakref
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from indexer.base.source import Bytes
from indexer.store.cache.derived import DerivedCache
from indexer.store.manifest import Manifest
from indexer.tables.frames import FrameTable
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitMap

Tables: TypeAlias = dict[int, FrameTable]  # by unit

# The bytes of Python objects around the tables' data, measured on CPython 3.11 and rounded up. For
# a small build they are most of its cost. Its figure includes its remembered catalog rows. Areas
# of code are counted, because a kernel module may have one for each function.
_BUILD_OVERHEAD, _AREA_OVERHEAD = 11_000, 250
_TABLE_OVERHEAD, _UNIT_OVERHEAD = 2_400, 250
_PARTIAL_OVERHEAD, _ADDRESS_OVERHEAD = 2_000, 120

# Mapped tables may take one in this many of the process's descriptors, and leave the others to
# connections. Linux also limits a process to 65,530 maps, whatever its limit on descriptors.
DESCRIPTOR_SHARE, _MOST_MAPS = 8, 16_384
_maps = weakref.WeakSet[mmap.mmap]()

_chance = random.Random(0)


def read_table(cache: DerivedCache, key: str) -> Bytes | None:
    """A large table is mapped, which holds a descriptor. It is copied if none can be spared."""
    data = cache.read(key)
    if data is None or not isinstance(data.obj, mmap.mmap):
        return data
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if len(_maps) >= min(descriptors // DESCRIPTOR_SHARE, _MOST_MAPS):
        return bytes(data)
    _maps.add(data.obj)
    return data


def by_unit(data: Bytes) -> Tables:
    table = FrameTable(data)
    return dict.fromkeys(table.units, table)


class PartialDecode(NamedTuple):
    addresses: set[int]  # the only ones that its table answers for
    task: asyncio.Task[Tables]

    def has_failed(self) -> bool:
        return self.task.done() and (self.task.cancelled() or self.task.exception() is not None)


class OpenBuild:
    def __init__(self, manifest: Manifest, symbols: SymbolTable, unit_map: UnitMap) -> None:
        self.manifest = manifest
        self.symbols = symbols
        self.unit_map = unit_map
        self.tables: Tables = {}
        # By unit. Each is kept until its unit has been decoded whole.
        self.partial_decodes: dict[int, PartialDecode] = {}
        # The keys of the shards that other nodes have built.
        self.shared: Collection[str] = ()
        # When the shared store was last asked for those keys, and the task that asked.
        self.listing: tuple[float, asyncio.Task[set[str]]] | None = None
        # The requests answered plus the units decoded since the last attempt to prepare the build.
        self.use = 0
        self.has_decoded = False
        areas = len(symbols.layout.code) + len(symbols.layout.loads or ())
        areas += len(manifest.companions)
        self._bare_size = symbols.size + unit_map.size + _BUILD_OVERHEAD + areas * _AREA_OVERHEAD
        self.size = self._bare_size
        self._held: dict[FrameTable, int] = {}  # the cost of each table, whole or partial

    def keep(self, tables: Tables) -> None:
        """Takes the units of one table, in place of the tables that they had before."""
        if all(unit in self.tables for unit in tables):
            return
        replaced = {self.tables[unit] for unit in tables if unit in self.tables}
        for unit in self.partial_decodes.keys() & tables.keys():
            partial = self.partial_decodes.pop(unit)
            if partial.task.done() and not partial.has_failed():
                replaced.add(partial.task.result()[unit])
        self.tables |= tables
        self._hold(next(iter(tables.values())), 0)
        for old in replaced:
            if not any(self.tables.get(unit) is old for unit in old.units):
                self.size -= self._held.pop(old, 0)

    def keep_name_index(self, data: Bytes) -> None:
        self.symbols.add_name_index(data)
        self._bare_size += len(data) + _TABLE_OVERHEAD
        self.size += len(data) + _TABLE_OVERHEAD

    def keep_partial(self, unit: int, table: FrameTable) -> None:
        if partial := self.partial_decodes.get(unit):
            self._hold(table, _PARTIAL_OVERHEAD + len(partial.addresses) * _ADDRESS_OVERHEAD)

    def shrink_to(self, size: int) -> None:
        """Drops tables by chance, since any fixed order fails some cycle of requests every time."""
        while self.size > size and self._held:
            table = _chance.choice(list(self._held))
            self.size -= self._held.pop(table)
            for unit in table.units:
                if self.tables.get(unit) is table:
                    del self.tables[unit]
                self.partial_decodes.pop(unit, None)

    def drop_tables(self) -> None:
        self.tables, self.partial_decodes, self._held = {}, {}, {}
        self.size = self._bare_size

    def _hold(self, table: FrameTable, extra: int) -> None:
        cost = table.size + _TABLE_OVERHEAD + len(table.units) * _UNIT_OVERHEAD + extra
        self._held[table] = cost
        self.size += cost
