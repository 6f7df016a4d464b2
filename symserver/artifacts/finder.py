"""From a build-id to the build, without a catalog query for every request."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from indexer.base.errors import Error, UnavailableError
from indexer.store.catalog.files import Catalog
from indexer.store.manifest import Build, find_build
from symserver.artifacts.misses import Misses
from symserver.artifacts.roles import Role, file_in_role
from symserver.artifacts.upstreams import Upstreams
from symserver.artifacts.usage import Usage
from symserver.wire.build_id import catalog_key

_REMEMBERED = 20_000
_POLL_SECONDS = 0.1


class Gathered(NamedTuple):
    build: Build | None
    failure: Error | None  # why the build may lack a file that an upstream has


class BuildFinder:
    """Remembers hits and misses alike, until any process writes to the catalog.

    While the catalog is away, what it last said will do to serve a file, but never to deny one.
    """

    def __init__(self, catalog: Catalog, usage: Usage, upstreams: Upstreams) -> None:
        self.misses = Misses()
        self._upstreams = upstreams
        self._usage = usage
        self._catalog = catalog
        # With the catalog's generation at the time.
        self._known: OrderedDict[str, tuple[int, Build | None]] = OrderedDict()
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
        """What the store holds. No upstream is asked."""
        while True:
            is_patient = time.monotonic() < self._patient_until
            build = await self._find_or_last_known(build_id, is_enough)
            if not is_patient or (build is not None and is_enough(build)):
                return build
            await asyncio.sleep(_POLL_SECONDS)

    async def find_with(self, build_id: str, role: Role) -> Build | None:
        """The build, after asking the upstreams if the store has no file in that role."""
        build = await self.find(build_id, lambda build: file_in_role(build, role))
        if not file_in_role(build, role) and await self._upstreams.fetch_file(build_id, role):
            build = await self.find(build_id)
        if not file_in_role(build, role):
            self.misses.note(build_id)
        return build

    async def gather(self, build_id: str, needs_executable: bool = False) -> Gathered:
        """The build with the files that lookups need. A failed fetch raises only if nothing at
        all is held."""
        build = await self.find(build_id)
        failures: list[Error] = []

        async def add(key: str, role: Role) -> Build | None:
            is_optional = build is not None or bool(failures)
            try:
                if await self._upstreams.fetch_file(key, role, is_optional=is_optional):
                    return await self.find(build_id)
            except Error as error:
                failures.append(error)
            return build

        if build is None or build.debuginfo is None:
            build = await add(build_id, "debuginfo")
        if build is None or (needs_executable and build.executable is None):
            build = await add(build_id, "executable")
        for key, held in build.manifest.companions.items() if build else ():
            # A key with a prefix is not a build-id, and the protocol cannot ask for it.
            if held is None and key and ":" not in key:
                build = await add(key, "debuginfo")
        if build is None and failures:
            raise failures[0]
        if build is None or build.debuginfo is None:
            self.misses.note(build_id)
        return Gathered(build, failures[0] if failures else None)

    def may_yet_find(self) -> bool:
        """Whether a file that the store lacks is worth waiting for."""
        return self._upstreams.are_configured or time.monotonic() < self._patient_until

    def recall(self, build_id: str) -> Build | None:
        """`find_now`, or KeyError where that would have to wait for the catalog."""
        if not self._catalog.database.is_current():
            raise KeyError(build_id)
        generation, build = self._known.get(build_id, (None, None))
        if generation is not None and generation == self._catalog.generation():
            self._known.move_to_end(build_id)
            return self._used(build, build_id)
        if self._catalog.surely_lacks(catalog_key(build_id)):
            return None
        raise KeyError(build_id)

    async def find_now(self, build_id: str) -> Build | None:
        with contextlib.suppress(KeyError):
            return self.recall(build_id)
        # Noted before the query, so that a write during it outdates the answer.
        generation = self._catalog.generation()
        build = await find_build(self._catalog, catalog_key(build_id))
        self._known[build_id] = generation, build
        self._known.move_to_end(build_id)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return self._used(build, build_id)

    async def _find_or_last_known(
        self, build_id: str, is_enough: Callable[[Build], object]
    ) -> Build | None:
        _, last = self._known.get(build_id, (None, None))
        will_do = last is not None and is_enough(last)
        if will_do and not self._catalog.database.is_current():
            return last
        try:
            return await self.find_now(build_id)
        except UnavailableError:
            if not will_do:
                raise
            return last

    def _used(self, build: Build | None, build_id: str) -> Build | None:
        if build is not None:
            self._usage.note(build.files[0].facts.build_id or build_id)
        return build
