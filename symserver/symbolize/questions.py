"""Answers the methods of `SymbolProvider` from a store, for routes, workers and local callers.

What few commands ask for is imported late, because every one that reads a store loads this module.
"""

import asyncio

from msgspec.structs import replace

from indexer.base.errors import LimitError, MalformedError
from indexer.base.text import path_text
from indexer.store.catalog import file_names
from indexer.tables.loaded_model import LoadedBlocks
from indexer.tables.unwinding.call_frames import CallFrameInfo, CodeSegment, encode
from indexer.tables.unwinding.call_frames_builder import cache_key, derive
from symserver.artifacts.build_description import describe
from symserver.symbolize.engine import compact_result, run_all
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest
from symserver.wire.inventory.search import Found, words_of
from symserver.wire.request import Request
from symserver.wire.response import CompactModuleResult


async def answer_request(service: Service, request: Request) -> list[CompactModuleResult]:
    lookups = service.engine.plan(request)
    await run_all(lookups)
    return [compact_result(lookup, request) for lookup in lookups]


async def cfi(service: Service, build_id: str) -> bytes | None:
    """Returns None if the build is not stored. If only its executable is not, the blob says so."""
    build_id = parse_build_id(build_id)
    build, failure = await service.finder.gather(build_id, needs_executable=True)
    if build is None:
        return None
    if failure is not None and build.executable is None:
        raise failure
    storage = service.store.storage
    if cached := await asyncio.to_thread(storage.derived.read, cache_key(build.manifest)):
        return bytes(cached)
    try:
        return await service.runner.run(derive, build.manifest)
    except (MalformedError, LimitError):
        # As an answer and not an error, this stops only the stacks that pass through the build.
        return encode(CallFrameInfo(is_damaged=True))


async def loaded_blocks(service: Service, request: BlocksRequest) -> LoadedBlocks | None:
    from indexer.tables.loaded_blocks import read_blocks

    build_id = parse_build_id(request.build_id, "build_id")
    build, _ = await service.finder.gather(build_id, needs_executable=True)
    if build is None:
        return None
    try:
        return await service.runner.run(read_blocks, build.manifest, request.blocks)
    except (MalformedError, LimitError):
        return LoadedBlocks()  # the values that need these blocks are then unknown


async def code_segments(service: Service, build_id: str) -> list[LinkedSegment]:
    return await service.engine.code_segments(parse_build_id(build_id))


async def cfi_without_tables(service: Service, build_id: str) -> bytes:
    segments = [CodeSegment(*each) for each in await code_segments(service, build_id)]
    return encode(CallFrameInfo(has_executable=bool(segments), segments=segments))


async def holdings(service: Service, build_id: str) -> Holdings | None:
    build_id = parse_build_id(build_id)
    build = await service.finder.find(build_id)
    return None if build is None else await describe(service.store.catalog, build_id, build)


async def search(service: Service, query: str) -> Found:
    from symserver.artifacts.build_search import search_builds
    from symserver.artifacts.repositories.offered_overview import search_offers

    catalog, words = service.store.catalog, words_of(query)
    found = await search_builds(catalog, words)
    offers, has_more = await search_offers(
        service.offered, catalog.database, words, may_wait=not found.builds
    )
    failure = service.offered.failure()
    problem = str(failure) if failure else None
    return replace(found, offered=offers, more_offered=has_more, repository_error=problem)


async def ids_starting(service: Service, start: str) -> list[str]:
    return (await search(service, start)).ids_starting(start)


async def find_release(service: Service, request: ReleaseRequest) -> ReleaseAnswer:
    from symserver.artifacts.repositories.offered_releases import OfferedReleases

    releases = OfferedReleases(service.store.catalog, service.offered, service.fetcher)
    return await releases.answer(request)


async def builds_named(service: Service, path: str) -> list[NamedBuild]:
    found = await file_names.builds_named(service.store.catalog.database, path)
    images = await file_names.images_having(
        service.store.catalog.database, [each.build_id for each in found]
    )
    return [
        NamedBuild(
            build_id,
            path_text(origin.innermost_path),
            exact=origin.innermost_path == path,
            archive=path_text(origin.path) if origin.member else None,
            package=origin.release.name if origin.release else None,
            version=(origin.release.version or None) if origin.release else None,
            mtime=origin.mtime,
            has_executable=has_executable,
            images=tuple(images.get(build_id, ())),
            code_mappings=code_mappings,
            stripped_from=stripped_from,
        )
        for build_id, origin, has_executable, code_mappings, stripped_from in found
    ]
