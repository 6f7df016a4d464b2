"""What a `SymbolProvider` is asked, answered from a store for routes and local callers alike."""

from indexer.base.text import path_text
from indexer.store.catalog import file_names
from symserver.artifacts.holdings import describe
from symserver.symbolize.call_frames import call_frame_info
from symserver.symbolize.engine import encode_response, run_all
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.holdings import Holdings
from symserver.wire.named_builds import NamedBuild
from symserver.wire.request import Request


async def answer_request(service: Service, request: Request) -> bytes:
    lookups = service.engine.plan(request)
    await run_all(lookups)
    return b"".join(encode_response(lookups, request))


async def cfi(service: Service, build_id: str) -> bytes | None:
    return await call_frame_info(service, parse_build_id(build_id))


async def holdings(service: Service, build_id: str) -> Holdings | None:
    build_id = parse_build_id(build_id)
    build = await service.finder.find(build_id)
    return None if build is None else await describe(service.store.catalog, build_id, build)


async def builds_named(service: Service, path: str) -> list[NamedBuild]:
    builds: dict[str, NamedBuild] = {}
    for build_id, origin in await file_names.builds_named(service.store.catalog.database, path):
        file = origin.member.rpartition("!")[2] or origin.path
        if build_id not in builds or file == path:
            archive = path_text(origin.path) if origin.member else None
            builds[build_id] = NamedBuild(build_id, path_text(file), file == path, archive)
    return list(builds.values())
