"""A build's unwind information."""

import asyncio

from indexer.base.errors import LimitError, MalformedError
from indexer.tables.call_frames import CallFrameInfo, encode
from indexer.tables.call_frames_builder import cache_key, derive
from symserver.symbolize.service import Service


async def call_frame_info(service: Service, build_id: str) -> bytes | None:
    """None for a build that is not held. If only its executable is missing, the blob says so."""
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
    except (MalformedError, LimitError):  # which costs only the stacks that pass through this build
        return encode(CallFrameInfo(is_damaged=True))
