"""Asks upstream servers for what the store lacks."""

import asyncio
import contextlib
import io
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec

from indexer.base.errors import Error, LimitError, store_write_error
from indexer.base.workers.pool import WorkerPool
from indexer.inputs.options import ScanOptions
from indexer.inputs.spooled import SpooledFile
from indexer.sources.linking import link_upstream_source
from indexer.store.catalog.origins import OriginKind, Trust
from indexer.store.catalog.records import StoredSource
from indexer.store.scratch import scratch_directory
from indexer.store.store import Store
from symserver.artifacts.download import Bounds, Downloader, UnreachableError
from symserver.artifacts.forwarded import FORWARDED_FOR
from symserver.artifacts.peer import Fetch, Peer
from symserver.artifacts.roles import Role, check_role, has_role
from symserver.settings import Federation
from symserver.wire.build_id import catalog_key

_METADATA_BOUNDS = Bounds(32 << 20, "the limit for metadata")
_METADATA_PAUSE = 30


class _Metadata(msgspec.Struct):
    results: list[dict[str, object]]
    complete: bool


class Upstreams:
    """Asks each upstream in turn. If none has the file and one of them failed, a fetch raises
    UpstreamError or LimitError, since that is not a certain miss."""

    def __init__(
        self, federation: Federation, store: Store, pool: WorkerPool, scan: ScanOptions
    ) -> None:
        self.are_configured = bool(federation.upstreams)
        self._federation = federation
        self._store = store
        self._pool = pool
        self._scan = scan
        self._peers = [
            Peer(Downloader(upstream, federation.upstream_timeout), federation.upstream_miss_time)
            for upstream in federation.upstreams
        ]

    async def fetch_file(self, build_id: str, role: Role, *, is_optional: bool = False) -> bool:
        """Puts the file in the store. False for a miss.

        With `is_optional` the caller has some answer without it, and so will not wait for an
        upstream that has failed before.
        """
        from indexer.ingest.pipeline import receive  # slow, and few commands need it

        path = f"/buildid/{_in_url(build_id)}/{role}"
        key = catalog_key(build_id)
        store = self._store
        bounds = Bounds(self._federation.max_upstream_size, "max_upstream_size")

        async def fetch(downloader: Downloader) -> bool:
            # The store may already have an upstream's file: another request has just fetched it, or
            # it conflicts with a more trusted file. Fetching it again would change nothing.
            stored = (await store.catalog.files_for([key])).get(key, [])
            if any(file.trust == Trust.UPSTREAM and has_role(file.facts, role) for file in stored):
                return True
            with self._scratch_file() as file:
                if not await _download(downloader, path, file, bounds):
                    return False
                timeout, size = store.storage.limits.decode_timeout, file.stat().st_size
                await self._pool.run(check_role, file, role, timeout=timeout, input_size=size)
                spooled = SpooledFile(file, OriginKind.UPSTREAM, downloader.url + path, key)
                await receive(store, self._pool, spooled, self._scan)
            return True

        return await self._ask_in_turn(path, fetch, is_optional)

    async def holder_of(self, build_id: str, role: Role) -> str | None:
        """The URL of the first upstream that has the file, which is not downloaded."""
        path = f"/buildid/{_in_url(build_id)}/{role}"

        async def has_file(downloader: Downloader) -> bool:
            # elfutils refuses HEAD, so this is a GET that is given up once the headers have come.
            try:
                return await downloader.get(path, io.BytesIO(), Bounds(0, ""))
            except LimitError:
                return True

        failure = None
        for peer in [] if self._has_come_too_far() else self._peers:
            # The question has a name of its own, since a fetch must not join it.
            outcome = await peer.ask(f"{path}?exists", has_file, is_optional=True)
            if isinstance(outcome, Error):
                failure = failure or outcome
            elif outcome:
                return peer.downloader.url
        if failure is not None:
            raise type(failure)(str(failure))
        return None

    async def fetch_source(
        self, build_id: str, dwarf_digest: str, name: str
    ) -> StoredSource | None:
        """Fetches and links the source of that absolute, normalised name. None for a miss."""
        if not name.startswith("/") or ".." in name.split("/"):
            return None  # such a name could send our credentials to another route upstream
        path = f"/buildid/{_in_url(build_id)}/source{quote(name, errors='surrogateescape')}"
        store = self._store
        bounds = min(
            Bounds(self._federation.max_upstream_size, "max_upstream_size", True),
            Bounds(store.storage.limits.max_source_size, "max_source_size", True),
        )

        async def fetch(downloader: Downloader) -> bool:
            if await store.sources.linked([dwarf_digest], [name]):
                return True
            with self._scratch_file() as file:
                if not await _download(downloader, path, file, bounds):
                    return False
                url = downloader.url + path
                await link_upstream_source(store, file, url, dwarf_digest, name, self._scan)
            return True

        # One lookup may want hundreds of sources, and must not wait for a failed upstream for each.
        is_optional = any(peer.is_down for peer in self._peers)
        if not await self._ask_in_turn(path, fetch, is_optional):
            return None
        return next(iter(await store.sources.linked([dwarf_digest], [name])), None)

    async def metadata(self, key: str, value: str) -> tuple[list[dict[str, object]], bool]:
        """Every upstream's results, and whether they are complete."""
        if self._has_come_too_far():
            return [], not self._peers
        path = "/metadata?" + urlencode(
            {"key": key, "value": value}, errors="surrogateescape", quote_via=quote
        )
        answers = await asyncio.gather(*(_metadata(peer, path) for peer in self._peers))
        results = [result for answer in answers for result in answer.results]
        return results, all(answer.complete for answer in answers)

    async def close(self) -> None:
        for peer in self._peers:
            await peer.close()

    def _has_come_too_far(self) -> bool:
        # Servers that are one another's upstreams would forward a request for ever. The list counts
        # the servers that it has passed, and also our own caller.
        return len(FORWARDED_FOR.get()) > self._federation.max_forwards

    async def _ask_in_turn(self, path: str, fetch: Fetch, is_optional: bool) -> bool:
        if self._has_come_too_far():
            return False
        failure = None
        for peer in sorted(self._peers, key=lambda peer: peer.is_down):
            outcome = await peer.ask(path, fetch, is_optional)
            if isinstance(outcome, Error):
                failure = failure or outcome
            elif outcome:
                return True
        if failure is not None:
            # The peer remembers the error, so a copy is raised. The original would collect the
            # traceback of every caller.
            raise type(failure)(str(failure))
        return False

    @contextlib.contextmanager
    def _scratch_file(self) -> Iterator[Path]:
        try:
            with scratch_directory(self._store.storage.scratch) as directory:
                yield directory / "download"
        except OSError as error:
            raise store_write_error(error) from error


def _in_url(build_id: str) -> str:
    """A Go id has slashes, so it goes as the hex of its characters."""
    return build_id.encode().hex() if "/" in build_id else build_id


async def _download(downloader: Downloader, path: str, target: Path, bounds: Bounds) -> bool:
    with target.open("wb") as file:
        return await downloader.get(path, file, bounds)


async def _metadata(peer: Peer, path: str) -> _Metadata:
    body = io.BytesIO()
    with contextlib.suppress(Error, msgspec.DecodeError, UnicodeError, RecursionError):
        try:
            is_due = time.monotonic() >= peer.searchable_at
            if is_due and await peer.downloader.get(path, body, _METADATA_BOUNDS):
                return msgspec.json.decode(body.getvalue(), type=_Metadata)
        # A cancellation means that the caller's time ran out while this upstream was silent.
        except (UnreachableError, asyncio.CancelledError):
            peer.searchable_at = time.monotonic() + _METADATA_PAUSE
            raise
    return _Metadata([], False)
