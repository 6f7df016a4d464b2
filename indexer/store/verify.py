"""Reads every stored file back and compares it with its digest."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from indexer.base.errors import StoreError, os_cause
from indexer.base.text import path_text
from indexer.store.blobs import Blobs, open_content
from indexer.store.records import StoredFile, StoredSource
from indexer.store.store import Store

_FILES_PER_PAGE = 256


class Damage(msgspec.Struct):
    build_id: str | None
    digest: str
    error: str
    origins: list[str]


class Verification(msgspec.Struct):
    files: int = 0
    bytes: int = 0
    sources: int = 0
    damaged: list[Damage] = []


async def verify(store: Store, threads: int, on_progress: Callable[[int], None]) -> Verification:
    """Also makes the next scan read a damaged file's origins again, which heals it."""
    result = Verification()
    loop = asyncio.get_running_loop()
    last = ""
    # Threads are enough: zstd and SHA-256 release the GIL.
    with ThreadPoolExecutor(threads) as pool:
        while files := await store.catalog.files_after(last, _FILES_PER_PAGE):
            last = files[-1].digest
            checks = [loop.run_in_executor(pool, _check, store.storage.blobs, f) for f in files]
            for file, check in zip(files, checks, strict=True):
                if error := await check:
                    paths = [origin.path for origin in await store.catalog.origins(file.digest)]
                    result.damaged.append(
                        await _report(store, file.facts.build_id, file, error, paths)
                    )
                result.files += 1
                result.bytes += file.size
                on_progress(file.size)
        last = ""
        while sources := await store.sources.sources_after(last, _FILES_PER_PAGE):
            last = sources[-1].digest
            checks = [loop.run_in_executor(pool, _check, store.storage.blobs, s) for s in sources]
            for source, check in zip(sources, checks, strict=True):
                if error := await check:
                    users = await store.sources.builds_using(source.digest)
                    for build_id, digest in users or [(None, "")]:
                        paths = [o.path for o in await store.catalog.origins(digest)]
                        paths = [source.origin.path] if source.origin.member else paths
                        cause = f"source {source.name}: {error}"
                        result.damaged.append(await _report(store, build_id, source, cause, paths))
                result.sources += 1
    return result


async def _report(
    store: Store,
    build_id: str | None,
    file: StoredFile | StoredSource,
    error: str,
    paths: list[str],
) -> Damage:
    await store.catalog.forget_visits(paths)
    return Damage(build_id, file.digest, error, sorted(set(map(path_text, paths))))


def _check(blobs: Blobs, file: StoredFile | StoredSource) -> str | None:
    digest = hashlib.sha256()
    try:
        content = open_content(blobs, file.digest)
        with contextlib.closing(content.reader):
            content.check_stored()
            for chunk in content.stream(0, content.size):
                digest.update(chunk)
    except StoreError as error:
        return str(error)
    except OSError as error:
        return f"cannot read stored file {file.digest}: {os_cause(error)}"
    if digest.hexdigest() != file.digest:
        return f"stored file {file.digest} is damaged: its content has another hash"
    return None
