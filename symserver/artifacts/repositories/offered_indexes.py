"""Keeps the configured repositories' indexes fresh in the store, and a copy of each in memory."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from indexer.base.errors import DamagedError, Error, StoreError, os_cause
from indexer.base.tasks import SharedTasks
from indexer.base.workers.pool import WorkerPool
from indexer.repositories.model import Repository, RepositoryError
from indexer.repositories.package_table import PackageTable, download_index, index_key
from indexer.store.catalog.change_log import REPOSITORIES_KEY
from indexer.store.catalog.repositories import indexes
from indexer.store.catalog.repositories.indexes import RepositoryRecord
from indexer.store.catalog.work_queue import open_queue
from indexer.store.scratch import scratch_directory
from indexer.store.store import Store
from symserver.settings import Settings

# These workers mostly wait for the network. They are a pool of their own, so that a repository
# that hangs holds up no scan, and a long scan holds up no index.
_WORKERS, _NICENESS = 3, 16
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 300
_SECONDS_BELIEVED = 0.005


@dataclass
class FollowedRepository:
    repository: Repository
    record: RepositoryRecord
    table: PackageTable | None = None  # the content of `record.index`, unless that is damaged
    was_tried: bool = False  # whether a refresh has ended since this process started

    @property
    def has_expired(self) -> bool:
        return self.record.index is not None and self.record.index.has_expired

    @property
    def usable_table(self) -> PackageTable | None:
        return None if self.has_expired else self.table

    @property
    def problem(self) -> str | None:
        """Why the repository may have packages that `usable_table` does not list."""
        if self.record.error is not None:
            return self.record.error
        if self.table is None:
            return f"{self.record.name}: its index has not been read yet"
        return f"{self.record.name}: its index has expired" if self.has_expired else None

    def is_due(self, interval: float) -> bool:
        """With an `interval` of 0, a good index never grows stale."""
        record = self.record
        age = abs(time.time() - record.attempted_at)  # the clock may have been set back
        if record.error is None:
            return self.usable_table is None or 0 < interval <= age
        backoff = _FIRST_RETRY_SECONDS << min(record.failures - 1, 16)
        return age >= min(backoff, _LONGEST_RETRY_SECONDS, interval or backoff)


class RepositoryIndexes:
    def __init__(self, settings: Settings, store: Store, repositories: Iterable[Repository]):
        self._settings = settings
        self._scratch = store.storage.scratch
        self._database = store.catalog.database
        self.followed = [
            FollowedRepository(repository, RepositoryRecord(key, repository.name))
            for key, repository in {index_key(each): each for each in repositories}.items()
        ]
        self.on_new_index: list[Callable[[], None]] = []
        self._pool = WorkerPool(_WORKERS, settings.limits.max_worker_memory, _NICENESS)
        self._tasks = SharedTasks()
        self._loading = asyncio.Lock()
        self._generation: int | None = None
        self._believed_until = 0.0

    async def close(self) -> None:
        await self._tasks.close()
        await self._pool.close()

    def is_loaded(self) -> bool:
        """Whether memory has what any process last wrote to the store."""
        now, since = self._database.generation(), self._generation
        if since is None or (
            now != since and self._database.has_changed([REPOSITORIES_KEY], since)
        ):
            return False
        self._generation = now
        return True

    def was_just_loaded(self) -> bool:
        """Like `is_loaded`, but up to a few milliseconds late. Asking the database each time would
        make a miss much slower."""
        now = time.monotonic()
        if self._generation is None or now > self._believed_until:
            if not self.is_loaded():
                return False
            self._believed_until = now + _SECONDS_BELIEVED
        return True

    async def load(self) -> None:
        async with self._loading:
            while self.followed and not self.is_loaded():
                # Noted before the query, so that a write during it outdates what is read.
                generation = self._database.generation()
                stored = {r.key: r for r in await indexes.list_repositories(self._database)}
                if all([await self._adopt(each, stored) for each in self.followed]):
                    self._generation = generation

    def start_refresh(self, followed: FollowedRepository) -> asyncio.Task[None]:
        """The task outlives those who wait for it. Its outcome is in `followed.record`."""
        return self._tasks.share(followed.record.key, lambda: self._refresh(followed))

    async def _adopt(
        self, followed: FollowedRepository, stored: dict[str, RepositoryRecord]
    ) -> bool:
        """Returns False if the index was replaced before it could be read."""
        old = followed.record
        new = stored.get(old.key) or RepositoryRecord(old.key, old.name)
        if new.index is None:
            followed.table = None
        elif not (followed.table and old.index and old.index.revision == new.index.revision):
            content = await indexes.read_index(self._database, new.key, new.index.revision)
            if content is None:
                return False
            try:
                followed.table = await asyncio.to_thread(PackageTable.unpack, content)
            except DamagedError:
                followed.table = None  # which makes a refresh due
            for notify in self.on_new_index:
                notify()
        followed.record = new
        return True

    async def _refresh(self, followed: FollowedRepository) -> None:
        lease_time, failures = self._settings.backends.lease_time, followed.record.failures
        try:
            async with open_queue(self._database, lease_time, 1) as queue:
                # One node does it, and the others wait for that one.
                await queue.share({f"repository:{followed.record.key}": followed}, self._download)
            await self._reload()
        except StoreError as error:
            # The store cannot record this. Without a note, the download would start again at once.
            followed.record = _failed(replace(followed.record, failures=failures), str(error))
            raise
        finally:
            followed.was_tried = True

    async def _reload(self) -> None:
        """Sees another node's write even if the change log has not told of it yet."""
        self._generation = None
        await self.load()

    async def _download(self, leased: list[FollowedRepository]) -> None:
        [followed] = leased
        await self._reload()
        before = followed.record
        try:
            with scratch_directory(self._scratch) as directory:
                summary = await self._pool.run(
                    download_index,
                    followed.repository,
                    before.index if followed.table else None,
                    target := directory / "index",
                    self._settings.limits,
                    timeout=self._settings.limits.index_timeout,
                    setting="index_timeout",
                )
                await self._pool.release_idle()  # before this process needs memory for the index
                content = await asyncio.to_thread(target.read_bytes) if target.exists() else None
            if summary.has_expired:
                raise RepositoryError("its index has expired")
        except (Error, OSError) as error:
            cause = os_cause(error) if isinstance(error, OSError) else str(error)
            after, content = _failed(before, cause), None
            await self._pool.release_idle()
        else:
            after = RepositoryRecord(
                before.key, before.name, time.time(), time.time(), index=summary
            )
        await indexes.record_refresh(self._database, before, after, content)


def _failed(before: RepositoryRecord, cause: str) -> RepositoryRecord:
    error = cause if before.name in cause else f"{before.name}: {cause}"
    return replace(before, attempted_at=time.time(), error=error, failures=before.failures + 1)
