"""Checks the catalog, and reads every stored file back to compare it with its digest."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from indexer.base.errors import DamagedError, StoreError, UnavailableError, os_cause
from indexer.base.text import path_text
from indexer.store.blobs.protocol import Blobs, MissingBlobError, open_content
from indexer.store.cache.derived import DamagedCacheError
from indexer.store.catalog import visits
from indexer.store.catalog.locks import keeping
from indexer.store.catalog.records import StoredFile, StoredSource
from indexer.store.catalog.retention import count_references
from indexer.store.catalog.uploads import note_damage, want_again
from indexer.store.store import Store

Stored = StoredFile | StoredSource

_FILES_PER_PAGE = 256
_SECOND_LOOKS = 10


class Damage(msgspec.Struct):
    """A damaged file. It is listed once for each build that it affects."""

    build_id: str | None
    digest: str
    error: str
    origins: list[str]


class Verification(msgspec.Struct):
    files: int = 0
    bytes: int = 0
    sources: int = 0
    damaged: list[Damage] = []
    catalog_problems: list[str] = []


class _Victim(NamedTuple):
    build_id: str | None
    role: str  # the damaged file's role in that build, as the start of a message
    carrier: str | None  # the ELF file to upload again in order to repair the damage
    paths: list[str]


async def verify(store: Store, threads: int, on_progress: Callable[[int], None]) -> Verification:
    """Checks the store. It also marks each damaged file, so that the next scan or upload stores the
    original again and so repairs it."""
    result = Verification(catalog_problems=await store.catalog.database.find_damage())
    victims: list[_Victim] = []
    try:
        async for file, error in _check_all(store, threads):
            if error and (error := await _confirm(store, file.digest, error)):
                for victim in await _victims_of(store, file):
                    victims.append(victim)
                    origins = sorted(set(map(path_text, victim.paths)))
                    cause = f"{victim.role}{error}"
                    result.damaged.append(Damage(victim.build_id, file.digest, cause, origins))
            if isinstance(file, StoredSource):
                result.sources += 1
            else:
                result.files += 1
                result.bytes += file.size
                on_progress(file.size)
        # Nothing is written to a damaged catalog, since that could damage it further.
        if victims and not result.catalog_problems:
            await note_damage(store.catalog.database)
            await visits.forget(store.catalog.database, {path for v in victims for path in v.paths})
            await want_again(store.catalog.database, {v.carrier for v in victims if v.carrier})
    except UnavailableError:
        raise
    except StoreError as failure:  # what has been found so far is still worth telling
        result.catalog_problems.append(str(failure))
    return result


async def _check_all(store: Store, threads: int) -> AsyncIterator[tuple[Stored, StoreError | None]]:
    loop, blobs = asyncio.get_running_loop(), store.storage.blobs.uncached()
    listings: list[Callable[[str, int], Awaitable[Sequence[Stored]]]] = [
        store.catalog.files_after,
        store.sources.sources_after,
    ]
    # Threads are enough: zstd and SHA-256 release the GIL.
    with ThreadPoolExecutor(threads) as pool:
        for page_after in listings:
            last = ""
            while files := await page_after(last, _FILES_PER_PAGE):
                last = files[-1].digest
                checks = [loop.run_in_executor(pool, check_blob, blobs, f.digest) for f in files]
                for file, check in zip(files, checks, strict=True):
                    yield file, await check


async def _confirm(store: Store, digest: str, error: StoreError | None) -> StoreError | None:
    """Checks a missing or replaced blob again. `gc` may have deleted it, even in the middle of a
    read, and a scan may have stored it again since. Neither is damage."""
    blobs = store.storage.blobs.uncached()
    for _ in range(_SECOND_LOOKS):
        if not isinstance(error, MissingBlobError | DamagedCacheError):
            break
        async with store.catalog.database.transaction(keeping([digest])) as transaction:
            if not await count_references(transaction, [digest]):
                return None
            if not await asyncio.to_thread(blobs.has_all, [digest]):
                return MissingBlobError(f"stored file {digest} is missing")
        error = await asyncio.to_thread(check_blob, blobs, digest)
    return error


async def _victims_of(store: Store, file: Stored) -> list[_Victim]:
    async def paths_of(digest: str) -> list[str]:
        return [origin.path for origin in await store.catalog.origins(digest)]

    if isinstance(file, StoredSource):
        role = f"source {file.name}: "
        package = [file.origin.path] if file.origin.member else []
        victims = [
            _Victim(build_id, role, digest, package or await paths_of(digest))
            for build_id, digest in await store.sources.builds_using(file.digest)
        ]
        return victims or [_Victim(None, role, None, package)]
    facts, paths = file.facts, await paths_of(file.digest)
    keys = [key for key in (facts.build_id, *facts.other_keys) if key]
    users = sorted(await store.catalog.builds_needing(keys) - {facts.build_id})
    role = "its debug file: " if facts.linked_as else "a dwz or DWO file that it needs: "
    victims = [_Victim(user, role, file.digest, paths) for user in users]
    if facts.build_id or not victims:
        victims.insert(0, _Victim(facts.build_id, "", file.digest, paths))
    return victims


def check_blob(blobs: Blobs, digest: str) -> StoreError | None:
    """Reads the whole blob, and returns what is wrong with it, or None."""
    actual = hashlib.sha256()
    try:
        with open_content(blobs, digest) as content:
            content.check_stored()
            content.check_appendix()
            for chunk in content.stream(0, content.size):
                actual.update(chunk)
    except UnavailableError:
        raise
    except StoreError as error:
        return error
    except OSError as error:
        return StoreError(f"cannot read stored file {digest}: {os_cause(error)}")
    if actual.hexdigest() != digest:
        return DamagedError(f"stored file {digest} is damaged: its content has another hash")
    return None
