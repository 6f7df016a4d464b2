"""Takes a build's sources from its source package, which is unpacked when it is first needed.

The unpacking code is imported late, because every command that reads a store loads this module.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from indexer.base.errors import (
    DamagedError,
    Error,
    LimitError,
    MalformedError,
    UpstreamError,
)
from indexer.base.lru import LruCache
from indexer.base.release import Release, ReleaseFormat
from indexer.base.tasks import SharedTasks
from indexer.base.text import path_text
from indexer.base.workers.pool import WorkerPool
from indexer.inputs.protocol import UnreadableError
from indexer.repositories.model import PackageKind
from indexer.sources.linking import load_names
from indexer.sources.offers import bundle_name, is_source_package, notice_name
from indexer.store.catalog.offers import add_bundle
from indexer.store.catalog.origins import FileOrigin
from indexer.store.catalog.records import StoredSource
from indexer.store.catalog.removal import SweptError
from indexer.store.catalog.work_queue import open_queue
from indexer.store.maintenance.verify import check_blob
from indexer.store.manifest import Build, hash_key
from indexer.store.store import Store
from indexer.tables.running.runner import JobRunner
from symserver.artifacts.repositories.offered_packages import OfferedPackages, Offering
from symserver.artifacts.repositories.package_fetcher import (
    PackageFetcher,
    checksum_of,
    download_directory,
    origin_kind,
    url_of,
)
from symserver.settings import Settings

_REFUSALS_REMEMBERED = 1000


class SourcePackages:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        runner: JobRunner,
        background: WorkerPool,
        offered: OfferedPackages,
        fetcher: PackageFetcher,
    ) -> None:
        self._options = settings.scan
        self._store = store
        self._runner = runner
        self._background = background
        self._offered = offered
        self._fetcher = fetcher
        self._tasks = SharedTasks()
        # The same bytes would be refused again, so they are not downloaded again.
        self._refusals = LruCache[str, Error](_REFUSALS_REMEMBERED)

    async def close(self) -> None:
        await self._tasks.close()

    async def fetch_debug_sources(self, build: Build, keys: Sequence[str]) -> bool:
        """Stores rpm's -debugsource package for the build. False if that brings nothing new."""
        if not self._offered.are_configured or (origin := await self._origin_of(build)) is None:
            return False
        for offering in (await self._debug_source_packages(origin))[:1]:
            is_stored = await self._store.sources.has_offers(url_of(offering))
            is_whole = is_stored and await self._fetcher.contents(offering) is not None
            if not is_whole and await self._may_be_its_own(build, keys):
                await self._fetcher.fetch(offering)
                return True
        return False

    async def find(self, build: Build, keys: Sequence[str]) -> StoredSource | None:
        """Links the source to the build. Raises an Error if the package may have it, but cannot be
        had or unpacked."""
        if (origin := await self._origin_of(build)) is None:
            return None
        try:
            return await self._find(build, keys, origin, None)
        except (DamagedError, SweptError):
            # If `gc` has taken the bundle, or it is damaged, it is made again.
            blobs, damaged = self._store.storage.blobs.uncached(), None
            for bundle in await self._stored(origin, bundle_name):
                if await asyncio.to_thread(check_blob, blobs, bundle.digest):
                    damaged = bundle
            return await self._find(build, keys, origin, damaged)

    async def repair(self, build: Build, source: StoredSource) -> bool:
        """Stores a damaged source again. False if it is from no package that can still be had."""
        if is_source_package(source.origin.release):
            return await self.find(build, [source.name]) is not None
        return await self._fetcher.fetch_again([source.origin])

    async def _find(
        self, build: Build, keys: Sequence[str], origin: FileOrigin, damaged: StoredSource | None
    ) -> StoredSource | None:
        from indexer.sources.bundle_matching import take_from_bundle

        bundle = await self._bundle(build, keys, origin, damaged)
        if bundle is None or (dwarf := build.manifest.dwarf) is None:
            return None
        level = self._options.compression_level
        source = await self._runner.run(take_from_bundle, build.manifest, bundle, keys, level)
        if source is not None:
            await self._store.sources.link(dwarf, [source])
        return source

    async def _bundle(
        self, build: Build, keys: Sequence[str], origin: FileOrigin, damaged: StoredSource | None
    ) -> StoredSource | None:
        """From a scanned package if there is one, and otherwise from a repository."""
        assert origin.release is not None
        bundles = [each for each in await self._stored(origin, bundle_name) if each != damaged]
        notices = await self._stored(origin, notice_name)
        nearest = [n for n in notices if _nearness(n, origin) == _nearness(notices[0], origin)]
        if len({notice.digest for notice in nearest}) > 1:
            return None  # different packages state this version, and nothing says which was built
        places = {notice.origin.path for notice in nearest}
        for bundle in bundles:
            if not places or bundle.origin.path in places:
                return bundle
        if not nearest and not self._offered.are_configured:
            return None
        if not await self._may_be_its_own(build, keys) or await self._has_debug_sources(
            build, origin
        ):
            return None
        failure: Error | None = None
        for notice in nearest:
            try:
                unpack = partial(self._unpack, Path(notice.origin.location), notice.origin)
                return await self._once(notice.digest, notice.origin, unpack, damaged)
            except (UpstreamError, MalformedError, LimitError) as error:
                failure = failure or error
        # Another scanned package of this version may be another text, but a repository's will do.
        scanned = {notice.origin.path for notice in notices}
        if fetched := [bundle for bundle in bundles if bundle.origin.path not in scanned]:
            return fetched[0]
        for offering in await self._offerings(origin):
            if offering.package.kind is PackageKind.SOURCE:
                place = FileOrigin(origin_kind(offering), url_of(offering), 0, (), origin.release)
                try:
                    fetch = partial(self._fetch, offering, place)
                    return await self._once(checksum_of(offering), place, fetch, damaged)
                except (UpstreamError, MalformedError, LimitError) as error:
                    failure = failure or error
        if failure := failure or self._offered.failure():
            raise failure
        return None

    async def _once(
        self,
        content: str,
        place: FileOrigin,
        make: Callable[[], Awaitable[StoredSource]],
        damaged: StoredSource | None,
    ) -> StoredSource:
        """Makes the bundle on one node for all who wait, and goes on if they leave."""
        catalog, key = self._store.catalog, hash_key(content, os.fsencode(place.path), place.mtime)

        async def stored() -> StoredSource | None:
            bundles = await self._stored(place, bundle_name)
            return next((each for each in bundles if each.origin.path == place.path), None)

        async def work(_: object) -> None:
            if await stored() in (None, damaged):
                await add_bundle(catalog.referring_to, await make())

        async def on_one_node() -> StoredSource:
            async with open_queue(catalog.database, self._store.backends.lease_time, 1) as queue:
                try:
                    await queue.share({f"unpack {key}": None}, work)
                except (MalformedError, LimitError) as error:
                    self._refusals.put(key, type(error)(*error.args))
                    raise
            if (bundle := await stored()) is None:
                raise SweptError
            return bundle

        if refusal := self._refusals.get(key):
            raise type(refusal)(*refusal.args)
        return await asyncio.shield(self._tasks.share(key, on_one_node))

    async def _fetch(self, offering: Offering, place: FileOrigin) -> StoredSource:
        with download_directory(self._store) as directory:
            package, *_ = await self._fetcher.download(offering, directory)
            return await self._unpack(package, place)

    async def _unpack(self, package: Path, place: FileOrigin) -> StoredSource:
        from indexer.sources.bundles import make_bundle

        storage = self._store.storage
        try:
            return await self._background.run(
                make_bundle,
                *(storage, package, place, self._options.compression_level),
                timeout=storage.limits.index_timeout,
                setting="index_timeout",
            )
        except (UnreadableError, MalformedError, LimitError) as error:
            # A missing archive may yet arrive, as a repository that is down may come back.
            kind = UpstreamError if isinstance(error, UnreadableError) else type(error)
            raise kind(f"source package {path_text(place.path)}: {error}") from error

    async def _origin_of(self, build: Build) -> FileOrigin | None:
        """The most trusted of the build's packages that names its source package."""
        if not self._options.index_sources:
            return None
        catalog = self._store.catalog
        origins = [each for file in build.fitting for each in await catalog.origins(file.digest)]
        named = [
            each
            for each in origins
            if each.release and each.release.source_name
            if each.release.format is not ReleaseFormat.IMAGE
        ]
        return max(named, key=lambda origin: origin.kind.trust, default=None)

    async def _stored(
        self, origin: FileOrigin, name_of: Callable[[Release], str]
    ) -> list[StoredSource]:
        """The bundles or notices of the origin's source package, the nearest first."""
        offers = await self._store.sources.offered(
            [name_of(origin.release)] if origin.release else []
        )
        sources = sorted((offer.source for offer in offers), key=lambda each: each.origin.path)
        return sorted(sources, key=lambda source: _nearness(source, origin), reverse=True)

    async def _offerings(self, origin: FileOrigin) -> list[Offering]:
        """Those of the build's own source package and version, with its own repository first."""
        if (release := origin.release) is None or not self._offered.are_configured:
            return []
        found = await self._offered.from_source(release)
        found = [
            each for each in found if bundle_name(each.package.release) == bundle_name(release)
        ]
        return sorted(
            found,
            key=lambda each: (
                not origin.location.startswith(each.repository.url + "/"),
                not each.repository.is_verified,
            ),
        )

    async def _debug_source_packages(self, origin: FileOrigin) -> list[Offering]:
        if (release := origin.release) is None or release.format is not ReleaseFormat.RPM:
            return []
        wanted = (f"{release.source_name}-debugsource", release.architecture)
        return [
            each
            for each in await self._offerings(origin)
            if (each.package.release.name, each.package.release.architecture) == wanted
        ]

    async def _has_debug_sources(self, build: Build, origin: FileOrigin) -> bool:
        """rpm has then already gathered all that the build compiled from its source package."""
        links = await self._store.sources.linked_from_packages([f.digest for f in build.fitting])
        names = [link.name for link in links if not is_source_package(link.origin.release)]
        is_linked = any(name.startswith("/usr/src/debug/") for name in names)
        return is_linked or bool(await self._debug_source_packages(origin))

    async def _may_be_its_own(self, build: Build, keys: Sequence[str]) -> bool:
        """A system header, or a name that the DWARF lacks, is not worth a download."""
        from indexer.sources.roots import is_system_name

        names = await self._runner.run(load_names, build.manifest, keys)
        return not all(is_system_name(os.fsdecode(name)) for name in names)


def _nearness(source: StoredSource, build: FileOrigin) -> tuple[int, int]:
    paths = [source.origin.location.split("/")[:-1], build.location.split("/")[:-1]]
    return source.trust, len(os.path.commonprefix(paths))  # noqa: RUF071 - these are lists of parts
