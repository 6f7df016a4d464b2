"""Keeps the layouts of a process's builds, and asks for those of all builds in one request."""

from collections import defaultdict
from collections.abc import Iterable

from indexer.dwarf.variables.layouts import AddressLayout, TypeId, TypeLayout
from symserver.wire.crashes.layouts import LayoutQuery, LayoutRequest
from symserver.wire.provider import SymbolProvider


class KnownLayouts:
    """`type` asks nobody. It counts `misses`, and `fetch` then gets all of them."""

    def __init__(self, provider: SymbolProvider, places: Iterable[tuple[str, int]]) -> None:
        """Each place is a build-id and an address in that build."""
        self.misses = 0
        self.at: dict[tuple[str, int], AddressLayout] = {}
        self._provider = provider
        self._types = defaultdict[str, dict[TypeId, TypeLayout | None]](dict)
        self._revisions: dict[str, str | None] = {}
        self._wanted = defaultdict[str, set[TypeId]](set)
        addresses = defaultdict[str, list[int]](list)
        for build_id, address in sorted(set(places)):
            addresses[build_id].append(address)
        self._ask([LayoutQuery(*each) for each in addresses.items()])

    def type(self, build_id: str, type_id: TypeId) -> TypeLayout | None:
        types = self._types[build_id]
        if type_id not in types:
            self.misses += 1
            self._wanted[build_id].add(type_id)
        return types.get(type_id)

    def at_hand(self, build_id: str, type_id: TypeId) -> TypeLayout | None:
        return self._types[build_id].get(type_id)

    def fetch(self) -> None:
        self._ask(
            [
                LayoutQuery(build_id, types=sorted(wanted), revision=self._revisions[build_id])
                for build_id, wanted in self._wanted.items()
            ]
        )
        self._wanted.clear()

    def _ask(self, queries: list[LayoutQuery]) -> None:
        answers = self._provider.frame_layouts(LayoutRequest(queries)) if queries else []
        for query, answer in zip(queries, answers, strict=True):
            self._revisions.setdefault(query.build_id, answer.revision)
            self._types[query.build_id] |= dict.fromkeys(query.types) | answer.types
            for address, layout in zip(query.addresses, answer.addresses, strict=True):
                self.at[query.build_id, address] = layout
