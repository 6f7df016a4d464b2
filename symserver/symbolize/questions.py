"""Answers a `Question` from a store, for the routes, the local Symbolizer and workers alike."""

import msgspec

from indexer.base.text import path_text
from indexer.store.catalog.file_names import builds_named
from symserver.artifacts.holdings import describe
from symserver.symbolize.call_frames import call_frame_info
from symserver.symbolize.engine import encode_response, run_all
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.questions import NamedBuild, NamedBuilds, Question
from symserver.wire.request import Request


async def answer_request(service: Service, request: Request) -> bytes:
    lookups = service.engine.plan(request)
    await run_all(lookups)
    return b"".join(encode_response(lookups, request))


async def answer_question(service: Service, question: Question) -> bytes | None:
    """None for a build that is not held."""
    if question.kind == "named":
        return msgspec.json.encode(await _named(service, question.subject))
    build_id = parse_build_id(question.subject)
    if question.kind == "cfi":
        return await call_frame_info(service, build_id)
    build = await service.finder.find(build_id)
    if build is None:
        return None
    return msgspec.json.encode(await describe(service.store.catalog, build_id, build))


async def _named(service: Service, path: str) -> NamedBuilds:
    builds: dict[str, NamedBuild] = {}
    for build_id, origin in await builds_named(service.store.catalog.database, path):
        file = origin.member.rpartition("!")[2] or origin.path
        if build_id not in builds or file == path:
            archive = path_text(origin.path) if origin.member else None
            builds[build_id] = NamedBuild(build_id, path_text(file), file == path, archive)
    return NamedBuilds(list(builds.values()))
