"""Has workers read the layouts from which a client can read variables."""

from indexer.base.errors import Error
from indexer.base.tasks import for_each
from indexer.dwarf.variables.layouts import BuildLayouts
from indexer.tables.layouts.job import read_layouts
from indexer.tables.variables import unknown_because
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.crashes.layouts import OTHER_REVISION, LayoutQuery, LayoutRequest
from symserver.wire.errors import RequestError

# This bounds the units that one job holds open, and how long other lookups wait for its worker.
_JOB_ITEMS = 64
_NOT_STORED = "The build is not stored. Index or upload its debug file."
_NO_DWARF = "No stored file of the build has DWARF. Index or upload its debug file."


async def frame_layouts(service: Service, request: LayoutRequest) -> list[BuildLayouts]:
    if request.size > (limit := service.options.limits.max_variable_addresses):
        message = f"builds: {request.size} addresses and types; max_variable_addresses is {limit}"
        raise RequestError(message, "too_large")
    ids = []
    for n, query in enumerate(request.builds):
        ids.append(parse_build_id(query.build_id, f"builds[{n}].build_id"))
        if not all(0 <= address < 1 << 64 for address in query.addresses):
            raise RequestError(f"builds[{n}].addresses: give integers from 0 to 2**64-1")
        if query.types and query.revision is None:
            raise RequestError(f"builds[{n}].revision: give that of the answer with these types")
    found: dict[int, BuildLayouts] = {}

    async def answer(n: int) -> None:
        found[n] = await _answer(service, ids[n], request.builds[n])

    await for_each(range(len(ids)), answer, service.runner.size)
    return [found[n] for n in range(len(ids))]


async def _answer(service: Service, build_id: str, query: LayoutQuery) -> BuildLayouts:
    try:
        build, failure = await service.finder.gather(build_id)
    except Error as error:
        return query.unanswered("unavailable", str(error))
    if build is None:
        return query.unanswered("unknown_build", _NOT_STORED)
    manifest = build.manifest
    if manifest.dwarf is None:
        if failure is not None:
            return query.unanswered("unavailable", str(failure))
        return query.unanswered("no_variable_info", _NO_DWARF)
    if query.revision not in (None, manifest.revision):
        return query.unanswered("other_revision", OTHER_REVISION)
    answers = []
    try:
        for part in query.parts(_JOB_ITEMS):
            done = await service.runner.run(read_layouts, manifest, part.addresses, part.types)
            answers.append(done.value)
    except Error as error:
        why = unknown_because(error)
        return query.unanswered(why["variables_reason"], why["variables_hint"])
    return query.join(answers)
