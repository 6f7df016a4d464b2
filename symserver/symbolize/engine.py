"""Answers whole requests: as typed results for our own callers, and as chunks of JSON for HTTP."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Iterator, Sequence

import msgspec

from indexer.base.errors import Error
from indexer.base.tasks import for_each
from indexer.tables.running.runner import JobRunner
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.sources import Sources
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.compact import CompactEncoder
from symserver.symbolize.full import FullEncoder
from symserver.symbolize.lookup import COSTLY_MODULES_AT_ONCE, Annotator, Crowd, Lookup
from symserver.symbolize.query import Query, check_address_count
from symserver.symbolize.source_lines import SourceLines
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.errors import RequestError
from symserver.wire.request import Request
from symserver.wire.response import CompactDetails, CompactModuleResult, Stats

# This many modules of one request are under way, so that the small ones can fill batches.
_MODULES_AT_ONCE = 256
_ITEMS_PER_CHUNK = 8192


class Engine:
    def __init__(
        self, finder: StoredBuildFinder, builds: OpenBuilds, runner: JobRunner, sources: Sources
    ) -> None:
        self.counts = builds.counts
        self._finder = finder
        self._builds = builds
        self._runner = runner
        self._sources = sources

    async def code_segments(self, build_id: str) -> list[LinkedSegment]:
        """They come from the open build, so they cost nothing where addresses are looked up too."""
        try:
            build, _ = await self._finder.gather(build_id, needs_executable=True)
            if build is None:
                return []
            layout = (await self._builds.open(build.manifest, Stats(0, 0, 0))).symbols.layout
        except Error:
            return []  # a lookup in the build fails in the same way, and says why
        return [
            LinkedSegment(load.offset, load.address, load.size)
            for load in layout.loads or ()
            if any(0 <= area.address - load.address < load.size for area in layout.code)
        ]

    def plan(self, request: Request) -> list[Lookup]:
        """Checks the request. After this nothing can fail it as a whole."""
        count = sum(len(module.addresses) or 1 for module in request.modules)
        limits = self._runner.storage.limits
        check_address_count(count, limits.max_addresses)
        annotators: dict[str, Annotator] = {}  # by the option that asks for each
        if request.variables:
            # This loads pyelftools, which would add 14 ms to every command that reads a store.
            from symserver.symbolize.variables import VariableAnnotator

            annotators["variables"] = VariableAnnotator(self._runner)
        if request.source_lines:
            annotators["source_lines"] = SourceLines(self._sources, request.source_lines)
        if annotators and request.format != "full":
            raise RequestError(f"{next(iter(annotators))}: this is for the full format only")
        if request.variables and count > limits.max_variable_addresses:
            raise RequestError(
                f"variables: the request has {count} addresses,"
                f" and max_variable_addresses is {limits.max_variable_addresses}",
                "too_large",
            )
        queries = [Query(module, f"modules[{i}]") for i, module in enumerate(request.modules)]
        self.counts.addresses += sum(len(module.addresses) for module in request.modules)
        crowd = Crowd(self._builds) if len(queries) > COSTLY_MODULES_AT_ONCE else None
        return [
            Lookup(query, self._finder, self._builds, annotators.values(), crowd)
            for query in queries
        ]


async def run_all(lookups: Sequence[Lookup]) -> None:
    await for_each(lookups, Lookup.run, _MODULES_AT_ONCE)


def compact_result(lookup: Lookup, request: Request) -> CompactModuleResult:
    """Returns all that is known of a finished lookup, in columns. `wire.expand` unfolds them."""
    encoder = CompactEncoder(lookup.batch, request.demangle, with_details=True)
    fields = msgspec.structs.asdict(lookup.header()) | encoder.fields()
    return CompactModuleResult(**fields, details=encoder.details(lookup.extras))


def encode_module(lookup: Lookup, request: Request, with_details: bool = False) -> Iterator[bytes]:
    yield msgspec.json.encode(lookup.header())[:-1] + b","
    if with_details or request.format == "compact":
        encoder = CompactEncoder(lookup.batch, request.demangle, with_details)
        yield from encoder.members()
        if with_details:
            yield from _encode_details(encoder.details(lookup.extras))
    else:
        yield from FullEncoder(lookup.batch, request.demangle, lookup.extras).members()
    yield b"}"


def _encode_details(details: CompactDetails) -> Iterator[bytes]:
    """Encodes long columns piece by piece, so that other requests can run in between."""
    if len(details.addresses) <= _ITEMS_PER_CHUNK:
        yield b',"details":' + msgspec.json.encode(details)
        return
    opening = b',"details":{'
    for name, column in msgspec.structs.asdict(details).items():
        yield b'%b"%b":' % (opening, name.encode())
        opening = b","
        items = iter(column.items() if isinstance(column, dict) else column)
        piece = msgspec.json.encode(type(column)(itertools.islice(items, _ITEMS_PER_CHUNK)))
        while more := type(column)(itertools.islice(items, _ITEMS_PER_CHUNK)):
            yield piece[:-1] + b","
            piece = msgspec.json.encode(more)[1:]
        yield piece
    yield b"}"


def encode_response(
    lookups: Sequence[Lookup], request: Request, with_details: bool
) -> Iterator[bytes]:
    yield b'{"modules":['
    for index, lookup in enumerate(lookups):
        if index:
            yield b","
        yield from encode_module(lookup, request, with_details)
    yield b"]}"


async def stream_response(
    lookups: Sequence[Lookup], request: Request
) -> AsyncGenerator[bytes, None]:
    """Yields NDJSON: each result once its unit is decoded, and each module after its results."""
    # An event is the index of a module and its units that became ready, or None when it is done.
    events: asyncio.Queue[tuple[int, list[int] | None] | Exception] = asyncio.Queue()
    waiting = enumerate(lookups)

    async def work() -> None:
        try:
            for index, lookup in waiting:
                async for units in lookup.steps():
                    events.put_nowait((index, units))
                events.put_nowait((index, None))
        except Exception as error:
            events.put_nowait(error)

    tasks = [asyncio.create_task(work()) for _ in lookups[:_MODULES_AT_ONCE]]
    try:
        unfinished = len(lookups)
        while unfinished:
            event = await events.get()
            if isinstance(event, Exception):
                raise event
            index, units = event
            batch = lookups[index].batch
            if units is None:
                header = msgspec.json.encode(lookups[index].header())
                yield b'{"type":"module","module":%d,%b\n' % (index, header[1:])
                unfinished -= 1
                continue
            encoder = FullEncoder(batch, request.demangle, lookups[index].extras)
            for chunk in encoder.lines(index, batch.positions_in(units)):
                yield chunk
        yield b'{"type":"done"}\n'
    finally:
        for task in tasks:
            task.cancel()
