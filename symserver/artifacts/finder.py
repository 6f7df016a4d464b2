"""Finds the build that has a build-id, without a catalog query for every request."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from indexer.base.errors import Error, UnavailableError
from indexer.base.lru import LruCache
from indexer.elf.content_id import is_content_id
from indexer.store.catalog.files import Catalog
from indexer.store.manifest import Build, check_uncontested, find_build
from symserver.artifacts.batched_files import BatchedFiles
from symserver.artifacts.misses import Misses
from symserver.artifacts.repositories.repository_files import InstalledPackage, RepositoryFiles
from symserver.artifacts.roles import Role, file_in_role
from symserver.artifacts.upstreams import Upstreams
from symserver.artifacts.usage import Usage
from symserver.wire.build_id import catalog_key
from symserver.wire.request import MOST_MODULES

# The largest request fits, with as much again for the others. A build takes about 2 kB. Misses are
# counted apart, so that a flood of unknown ids cannot push the builds out.
_REMEMBERED = 2 * MOST_MODULES
_POLL_SECONDS = 0.1


class Gathered(NamedTuple):
    build: Build | None
    failure: Error | None  # why the build may lack a file that a repository or an upstream has


@dataclass(slots=True)
class _RememberedAnswer:
    build: Build | None
    keys: tuple[str, ...]  # those that were looked up: the build's own, and its companions'
    generation: int  # the latest in which the answer is known to have been right


class StoredBuildFinder:
    """Remembers hits and misses alike, until any process changes that build or a file it needs.

    While the catalog cannot be reached, a file that it last listed is still served. A remembered
    miss is not used then, because the file may have arrived since.
    """

    def __init__(
        self, catalog: Catalog, usage: Usage, repositories: RepositoryFiles, upstreams: Upstreams
    ) -> None:
        self.misses = Misses()
        self.repositories = repositories
        self._upstreams = upstreams
        self._usage = usage
        self._catalog = catalog
        self._files = BatchedFiles(catalog)
        self._found = LruCache[str, _RememberedAnswer](_REMEMBERED)
        self._not_found = LruCache[str, _RememberedAnswer](_REMEMBERED)
        self._patient_until = 0.0

    def hold_misses(self, seconds: float) -> None:
        """For the next `seconds`, a request for an unknown build waits for it to be indexed.

        Debuginfod clients remember a miss for ten minutes, so during the first scan a late
        answer is better than a prompt 404.
        """
        self._patient_until = time.monotonic() + seconds

    @property
    def holds_misses(self) -> bool:
        return time.monotonic() < self._patient_until

    async def find(
        self, build_id: str, is_enough: Callable[[Build], object] = bool
    ) -> Build | None:
        """Looks in the store only, and fetches nothing."""
        while True:
            is_patient = self.holds_misses
            build = await self._find_or_last_known(build_id, is_enough)
            if not is_patient or (build is not None and is_enough(build)):
                return build
            await asyncio.sleep(_POLL_SECONDS)

    async def find_with(
        self, build_id: str, role: Role, installed: InstalledPackage | None = None
    ) -> Build | None:
        """Like `find_file`, but also waits for the rest of its package, which may have sources."""
        build = await self.find_file(build_id, role, installed)
        if file := file_in_role(build, role):
            await self.repositories.finish_storing(file.origin.location)
        return build

    async def find_file(
        self, build_id: str, role: Role, installed: InstalledPackage | None = None
    ) -> Build | None:
        """Like `find`, but fetches the file in that role if the store has none."""
        build = await self.find(build_id, lambda build: file_in_role(build, role))
        check_uncontested(build_id, build)
        if not file_in_role(build, role) and await self._fetch(build_id, role, build, installed):
            build = await self._query(build_id)
        if not file_in_role(build, role):
            self.misses.note(build_id)
        return build

    async def fetch_unlisted_companions(self, build: Build) -> None:
        """A debugger asks for the dwz file next, by its id alone and perhaps of another node. If no
        index lists that id, only this build can lead to the package that has it."""
        if self.repositories.are_configured:
            for key in self.repositories.lacking_companions(build):
                with contextlib.suppress(Error):  # the request for that file will report it
                    if not await self.repositories.is_listed(key):
                        await self.repositories.fetch_file(key, "debuginfo", None)

    async def gather(self, build_id: str, needs_executable: bool = False) -> Gathered:
        """Finds the build, and fetches any file that a lookup would lack.

        A failed fetch raises only if no file of the build is stored. Otherwise it is returned.
        """
        build = await self.find(build_id)
        check_uncontested(build_id, build)
        failures: list[Error] = []

        async def add(key: str, role: Role) -> Build | None:
            is_optional = build is not None or bool(failures)
            try:
                own = build if key == build_id else None
                if await self._fetch(key, role, own, is_optional=is_optional):
                    return await self._query(build_id)
            except Error as error:
                failures.append(error)
            return build

        if build is None or build.debuginfo is None:
            build = await add(build_id, "debuginfo")
        if build is None or (needs_executable and build.executable is None):
            build = await add(build_id, "executable")
        for key in self.repositories.lacking_companions(build) if build else ():
            build = await add(key, "debuginfo")
        if build is None and failures:
            raise failures[0]
        if build is None or build.debuginfo is None:
            self.misses.note(build_id)
        return Gathered(build, failures[0] if failures else None)

    def may_yet_find(self, build_id: str, build: Build | None = None) -> bool:
        """Whether a file that the store lacks is worth waiting for. `build` is what it has."""
        if self._upstreams.are_configured or self.holds_misses:
            return True
        repositories = self.repositories
        # A stored file's package may lead to another package, which no index lists the build for.
        return repositories.are_configured and (bool(build) or repositories.may_offer(build_id))

    def recall(self, build_id: str) -> Build | None:
        """Answers as `find_now` does, but raises KeyError if that needs a catalog query."""
        database = self._catalog.database
        if not database.is_current():
            raise KeyError(build_id)
        if answer := self._found.get(build_id) or self._not_found.get(build_id):
            now = database.generation()
            if answer.generation == now or not database.has_changed(answer.keys, answer.generation):
                answer.generation = now
                return self._used(answer.build, build_id)
        if self._catalog.surely_lacks(catalog_key(build_id)):
            return None
        raise KeyError(build_id)

    async def find_now(self, build_id: str) -> Build | None:
        with contextlib.suppress(KeyError):
            return self.recall(build_id)
        return await self._query(build_id)

    async def _fetch(
        self,
        key: str,
        role: Role,
        build: Build | None,
        installed: InstalledPackage | None = None,
        is_optional: bool = False,
    ) -> bool:
        """Tries the repositories, and then the upstreams. False is a certain miss."""
        if is_content_id(key):  # which no index lists, and no debuginfod server knows
            own_id = build and build.files[0].facts.build_id
            if not own_id or is_content_id(own_id):
                return False
            key = own_id
        failure = None
        try:
            if await self.repositories.fetch_file(key, role, build, installed):
                return True
        except Error as error:
            failure = error
        try:
            # The debuginfod protocol can ask only for build-ids, which a key with a prefix is not.
            if ":" not in key and await self._upstreams.fetch_file(
                key, role, is_optional=is_optional
            ):
                return True
        except Error as error:
            failure = failure or error
        if failure is not None:
            raise failure
        return False

    async def _query(self, build_id: str) -> Build | None:
        """Asks the catalog, and so sees even what another node has stored a moment ago."""
        # Noted before the query, so that a write during it outdates the answer.
        generation = self._catalog.database.generation()
        key = catalog_key(build_id)
        build = await find_build(self._files, key)
        if build is None:
            self._found.pop(build_id)
            self._not_found.put(build_id, _RememberedAnswer(None, (key,), generation))
        else:
            self._not_found.pop(build_id)
            keys = key, *build.other_keys, *build.manifest.companions
            self._found.put(build_id, _RememberedAnswer(build, keys, generation))
        return self._used(build, build_id)

    async def _find_or_last_known(
        self, build_id: str, is_enough: Callable[[Build], object]
    ) -> Build | None:
        answer = self._found.get(build_id)
        last = answer.build if answer else None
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
