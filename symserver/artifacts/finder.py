"""From a build-id to the build, without a catalog query for every request."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable

from indexer.store.catalog import Catalog
from indexer.store.manifest import Build, find_build
from symserver.artifacts.usage import Usage
from symserver.wire.build_id import catalog_key

_REMEMBERED = 20_000
_POLL_SECONDS = 0.1


class BuildFinder:
    """Remembers hits and misses alike, until any process writes to the catalog."""

    def __init__(self, catalog: Catalog, usage: Usage) -> None:
        self._usage = usage
        self._catalog = catalog
        self._generation = -1
        self._known: OrderedDict[str, Build | None] = OrderedDict()
        self._patient_until = 0.0

    def hold_misses(self, seconds: float) -> None:
        """For that long, a request for an unknown build waits for it to be indexed.

        Debuginfod clients remember a miss for ten minutes, so during the first scan a late
        answer is better than a prompt 404.
        """
        self._patient_until = time.monotonic() + seconds

    async def find(
        self, build_id: str, is_enough: Callable[[Build], object] = bool
    ) -> Build | None:
        while True:
            is_patient = time.monotonic() < self._patient_until
            build = await self._find_now(build_id)
            if build is not None:
                self._usage.note(build.files[0].facts.build_id or build_id)
            if not is_patient or (build is not None and is_enough(build)):
                return build
            await asyncio.sleep(_POLL_SECONDS)

    async def _find_now(self, build_id: str) -> Build | None:
        generation = self._catalog.generation()
        if generation != self._generation:
            self._generation = generation
            self._known.clear()
        if build_id in self._known:
            self._known.move_to_end(build_id)
            return self._known[build_id]
        build = await find_build(self._catalog, catalog_key(build_id))
        if generation == self._generation:  # otherwise the answer may be older than the others
            self._known[build_id] = build
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return build
