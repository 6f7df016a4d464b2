"""Tests stored builds against what a report says, so that the caller can tell which one ran."""

import contextlib

from indexer.base.errors import Error
from indexer.base.tasks import SharedTasks, for_each
from indexer.elf.identity import FileFormat
from indexer.tables.probes import jobs
from indexer.tables.probes.model import SPACE, BiasSearch, BuildFindings
from indexer.tables.small_jobs import SmallJobs
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.probes import MOST_BARE_ADDRESSES, BiasRequest, CheckRequest

_NOT_STORED = "the build is not stored"
_BUILDS_AT_ONCE = 256


async def check_builds(service: Service, request: CheckRequest) -> list[BuildFindings]:
    ids = [parse_build_id(each, f"build_ids[{n}]") for n, each in enumerate(request.build_ids)]
    count = len(request.probes)
    found: dict[str, BuildFindings] = {}

    async def check(build_id: str) -> None:
        try:
            build = await service.finder.find(build_id)
            if build is None:
                found[build_id] = BuildFindings.unchecked(count, _NOT_STORED)
            else:
                found[build_id] = await small.run(jobs.check_build, build.manifest, request.probes)
        except Error as error:
            found[build_id] = BuildFindings.unchecked(count, str(error))

    async with contextlib.AsyncExitStack() as stack:
        tasks = SharedTasks()
        stack.push_async_callback(tasks.close)
        small = SmallJobs(service.runner, tasks)
        await for_each(list(dict.fromkeys(ids)), check, _BUILDS_AT_ONCE)
    return [found[build_id] for build_id in ids]


async def find_biases(service: Service, request: BiasRequest) -> BiasSearch:
    build_id, addresses = parse_build_id(request.build_id, "build_id"), request.addresses
    if len(addresses) > MOST_BARE_ADDRESSES:
        message = f"addresses: there are {len(addresses)}, and the limit is {MOST_BARE_ADDRESSES}"
        raise RequestError(message, "too_large")
    if not all(0 <= address < SPACE for address in addresses):
        raise RequestError("addresses: give integers from 0 to 2**64-1")
    build, failure = await service.finder.gather(build_id, needs_executable=True)
    if build is None or build.manifest.format != FileFormat.ELF:
        return BiasSearch(hint="only the build's kallsyms is stored" if build else _NOT_STORED)
    if failure is not None and build.executable is None:
        raise failure
    try:
        return await service.runner.run(
            jobs.find_biases, build.manifest, addresses, request.is_stepped_back
        )
    except Error as error:
        return BiasSearch(hint=str(error))
