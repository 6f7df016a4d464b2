"""Fetches a repository's package once for all who wait for it, on one node of a cluster."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from indexer.base.errors import Error, LimitError, MalformedError, store_write_error
from indexer.base.lru import LruCache
from indexer.base.tasks import SharedTasks
from indexer.base.text import format_size
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.awaited import AwaitedFiles
from indexer.inputs.spooled import SpooledFile
from indexer.repositories.downloading import download_files
from indexer.repositories.model import RepositoryError
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.repositories import fetched_packages
from indexer.store.catalog.repositories.fetched_packages import PackageContents
from indexer.store.catalog.work_queue import open_queue
from indexer.store.scratch import scratch_directory
from indexer.store.store import Store
from symserver.artifacts.repositories.offered_packages import OfferedPackages, Offering
from symserver.artifacts.roles import ROLES, Role, has_role
from symserver.settings import Settings
from symserver.wire.notices import FETCH_LISTENER, FETCH_LOG

Value = TypeVar("Value")

# Someone waits for most fetches, so their workers come before a scan's, but after a lookup's.
_NICENESS = 12
_IDLE_WORKER_SECONDS = 60
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSES_REMEMBERED = 1.0, 60.0, 10_000
_LONGEST_ATTEMPT_COUNTED = 600
# A download gets index_timeout, and the time that it would take at this many bytes a second.
_SLOWEST_RATE = 32 << 10

log = logging.getLogger(FETCH_LOG)


class StaleIndexError(RepositoryError):
    """A download has failed, as it does when the repository has dropped or replaced the package.
    The index has been refreshed since, so it may now lead elsewhere."""


class _Pause(NamedTuple):
    error: Error
    seconds: float
    ends_at: float


class _Fetch(NamedTuple):
    task: asyncio.Task[None]
    awaited: AwaitedFiles
    url: str


class PackageFetcher:
    """A fetch goes on when those who asked for it leave, so that their next attempt joins it.
    After a failure, all who ask for that package get the same error until a pause has passed."""

    def __init__(self, settings: Settings, store: Store, offered: OfferedPackages) -> None:
        self._settings = settings
        self._store = store
        self._database = store.catalog.database
        self._offered = offered
        at_once = settings.mirroring.max_downloads
        # The pool is the fetcher's own, since a download holds its worker for minutes.
        self._pool = WorkerPool(at_once, settings.limits.max_worker_memory, _NICENESS)
        self._room = asyncio.Semaphore(at_once)
        self._idle_at = 0.0
        self._tasks = SharedTasks()
        self._fetches: dict[str, _Fetch] = {}
        # The key is a package's URL and checksum, or the URL of a repository that has gone silent.
        self._pauses = LruCache[str, _Pause](_PAUSES_REMEMBERED)

    async def close(self) -> None:
        await self._tasks.close()
        await self._pool.close()

    async def fetch(self, offering: Offering) -> None:
        """Stores the whole package, even if it has been fetched before."""

        async def fetch(current: Offering) -> None:
            await asyncio.shield(self._join(current, await self.contents(current)).task)

        await self._following_index(offering, fetch)

    async def fetch_file(self, offering: Offering, key: str, role: Role) -> bool:
        """Returns as soon as that file is stored, or False if the package does not have it."""

        async def is_stored() -> bool:
            # The file may be stored and yet not chosen, because it conflicts with another.
            files = (await self._store.catalog.files_for([key])).get(key, [])
            trust = origin_kind(offering).trust
            return any(file.trust >= trust and has_role(file.facts, role) for file in files)

        known = await self.contents(offering)
        if known is not None and key not in known.keys[role]:
            return False
        if await is_stored():
            return True
        fetch = self._join(offering, known)
        with fetch.awaited.arrival_of(key, lambda facts: has_role(facts, role)) as arrival:
            if await is_stored():  # it may have been committed early, during the last query
                return True
            await asyncio.wait([fetch.task, arrival], return_when=asyncio.FIRST_COMPLETED)
        if arrival.done() or await is_stored():
            return True
        fetch.task.result()
        return False

    async def download(self, offering: Offering, directory: Path) -> list[Path]:
        """Downloads and verifies the package's files under their own names, and stores nothing."""

        async def download(current: Offering) -> list[Path]:
            if refusal := self.size_refusal(current):
                raise refusal
            _tell_listener(current)
            async with self._turn(current):
                return await self._download(current, directory)

        return await self._following_index(offering, download)

    async def contents(self, offering: Offering) -> PackageContents | None:
        """None if the package has never been fetched."""
        return await fetched_packages.read(self._database, checksum_of(offering))

    def size_refusal(self, offering: Offering) -> LimitError | None:
        limit = self._settings.mirroring.max_package_size
        if size_of(offering) <= limit:
            return None
        url = url_of(offering)
        return LimitError(f"{url} is larger than max_package_size, {format_size(limit)}")

    async def fetch_again(self, origins: Iterable[FileOrigin]) -> bool:
        """Heals a damaged file by storing its package anew. False if no repository has that."""
        for origin in origins:
            if release := origin.release:
                for offering in await self._offered.named(release.name, release.version):
                    if offering.package.release == release and origin_kind(offering) is origin.kind:
                        await self.fetch(offering)
                        return True
        return False

    async def finish_storing(self, url: str | None = None) -> None:
        """Waits for the rest of that package, or of each, if a file has been given out early."""
        begun = (fetch for fetch in self._fetches.values() if fetch.awaited.has_answered)
        if tasks := [fetch.task for fetch in begun if url in (None, fetch.url)]:
            await asyncio.wait(tasks)

    async def _following_index(
        self, offering: Offering, work: Callable[[Offering], Awaitable[Value]]
    ) -> Value:
        try:
            return await work(offering)
        except StaleIndexError:
            release = offering.package.release
            for moved in await self._offered.named(release.name, release.version):
                if moved.package.release == release and _key(moved) != _key(offering):
                    return await work(moved)
            raise

    def _join(self, offering: Offering, known: PackageContents | None) -> _Fetch:
        """`known` must have been read before the caller found that it needs the package."""
        key = _key(offering)
        if key not in self._fetches:
            if refusal := self.size_refusal(offering):
                raise refusal
            self._check_pause(key)
            awaited = AwaitedFiles()
            task = self._tasks.start(self._fetch_on_one_node(offering, known, awaited))
            self._fetches[key] = _Fetch(task, awaited, url_of(offering))
        _tell_listener(offering)
        return self._fetches[key]

    async def _fetch_on_one_node(
        self, offering: Offering, known: PackageContents | None, awaited: AwaitedFiles
    ) -> None:
        async def work(_: object) -> None:
            if await self.contents(offering) == known:  # otherwise it has just been fetched
                async with self._turn(offering):
                    await self._download_and_store(offering, awaited)

        try:
            async with open_queue(self._database, self._settings.backends.lease_time, 1) as queue:
                await queue.share({f"fetch {checksum_of(offering)}": None}, work)
        finally:
            del self._fetches[_key(offering)]

    async def _download_and_store(self, offering: Offering, awaited: AwaitedFiles) -> None:
        from indexer.ingest.pipeline import receive  # slow, and few commands need it

        with download_directory(self._store) as directory:
            path, *_ = await self._download(offering, directory)
            url, release = url_of(offering), offering.package.release
            file = SpooledFile(path, origin_kind(offering), url, release=release, is_verified=True)
            try:
                result = await receive(self._store, self._pool, file, self._settings.scan, awaited)
            except (MalformedError, LimitError) as error:
                kind = LimitError if isinstance(error, LimitError) else RepositoryError
                raise kind(f"the package {url} was refused: {error}") from error
        if result.visit is not None and result.visit.error is not None:
            problem = f"parts of the package {url} were refused: {result.visit.error}"
            if result.visit.retry:  # it is not remembered, since the limit may be raised
                raise LimitError(problem)
            log.warning("%s", problem)
        keys: dict[str, frozenset[str]] = {}
        for role in ROLES:
            facts = [file.facts for file in result.files if has_role(file.facts, role)]
            keys[role] = frozenset(key for f in facts for key in (f.build_id, *f.aliases) if key)
        contents = PackageContents(time.time(), keys)
        await fetched_packages.write(self._database, checksum_of(offering), contents)

    async def _download(self, offering: Offering, directory: Path) -> list[Path]:
        repository, size = offering.repository, size_of(offering)
        mirroring = self._settings.mirroring
        targets = {directory / os.path.basename(f.path): f for f in offering.package.files}
        log.info("%s", _notice(offering))
        started = time.monotonic()
        try:
            await self._pool.run(
                download_files,
                *(repository, offering.package, targets),
                timeout=self._settings.limits.index_timeout + size // _SLOWEST_RATE,
                setting="index_timeout, and the time for a slow download",
            )
        except RepositoryError as error:
            if time.monotonic() - started >= mirroring.repository_timeout:
                # Each of the packages that are waiting would otherwise take as long to fail.
                self._pause(repository.url, error, 0)
                raise
            await self._offered.refresh()
            raise StaleIndexError(str(error)) from error
        self._pauses.pop(repository.url)
        return list(targets)

    @contextlib.asynccontextmanager
    async def _turn(self, offering: Offering) -> AsyncIterator[None]:
        """Bounds the packages in progress, and so the scratch space. It also keeps the pauses."""
        key = _key(offering)
        async with self._room:
            self._check_pause(key)
            self._check_pause(offering.repository.url)
            started = time.monotonic()
            try:
                yield
            except Error as error:
                log.info("cannot fetch %s: %s", offering.package.release.name, error)
                self._pause(key, error, time.monotonic() - started)
                raise
            finally:
                self._idle_at = time.monotonic() + _IDLE_WORKER_SECONDS
                self._tasks.share("idle", self._release_idle_workers)
            self._pauses.pop(key)

    def _pause(self, key: str, error: Error, attempt_seconds: float) -> None:
        """A long attempt earns a long pause, so that a bad package cannot fill the link."""
        last = self._pauses.get(key)
        seconds = min(2 * last.seconds, _LONGEST_PAUSE) if last else _FIRST_PAUSE
        ends_at = time.monotonic() + max(seconds, min(attempt_seconds, _LONGEST_ATTEMPT_COUNTED))
        self._pauses.put(key, _Pause(type(error)(*error.args), seconds, ends_at))

    def _check_pause(self, key: str) -> None:
        if (pause := self._pauses.get(key)) and time.monotonic() < pause.ends_at:
            # The remembered error itself would collect the traceback of every caller.
            raise type(pause.error)(*pause.error.args)

    async def _release_idle_workers(self) -> None:
        while (seconds := self._idle_at - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
        await self._pool.release_idle()


@contextlib.contextmanager
def download_directory(store: Store) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        try:
            directory = stack.enter_context(scratch_directory(store.storage.scratch))
        except OSError as error:
            raise store_write_error(error) from error
        yield directory


def checksum_of(offering: Offering) -> str:
    return offering.package.files[0].checksum


def size_of(offering: Offering) -> int:
    return sum(file.size for file in offering.package.files)


def url_of(offering: Offering) -> str:
    path = offering.package.files[0].path
    return path if ":/" in path else f"{offering.repository.url}/{path}"


def _key(offering: Offering) -> str:
    return f"{url_of(offering)} {checksum_of(offering)}"


def origin_kind(offering: Offering) -> OriginKind:
    is_verified = offering.repository.is_verified
    return OriginKind.REPOSITORY if is_verified else OriginKind.UNSIGNED_REPOSITORY


def _notice(offering: Offering) -> str:
    release, size = offering.package.release, format_size(size_of(offering))
    return f"fetching {release.name} {release.version} ({size}) from {offering.repository.url}"


def _tell_listener(offering: Offering) -> None:
    if listener := FETCH_LISTENER.get():
        listener(_notice(offering))
