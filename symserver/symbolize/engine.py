"""Answers whole requests, as chunks of JSON."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence

import msgspec

from indexer.base.limits import Limits
from symserver.artifacts.finder import BuildFinder
from symserver.symbolize.annotations import Annotator
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.compact import CompactEncoder
from symserver.symbolize.full import FullEncoder
from symserver.symbolize.lookup import Lookup
from symserver.symbolize.query import Query
from symserver.wire.errors import RequestError
from symserver.wire.request import Request

# Modules of one request that are worked on at once, which leaves room for other requests.
_MODULES_AT_ONCE = 16


class Engine:
    def __init__(
        self,
        finder: BuildFinder,
        builds: OpenBuilds,
        limits: Limits,
        annotators: Mapping[str, Callable[[Request], Annotator]],
    ) -> None:
        """`annotators` are keyed by the option of a request that turns each on."""
        self.counts = builds.counts
        self._annotators = annotators
        self._finder = finder
        self._builds = builds
        self._limits = limits

    def plan(self, request: Request) -> list[Lookup]:
        """Checks the request. After this nothing can fail it as a whole."""
        count = sum(len(module.addresses) or 1 for module in request.modules)
        limits = self._limits
        if count > limits.max_addresses:
            raise RequestError(
                f"the request has {count} addresses, and max_addresses is {limits.max_addresses}",
                "too_large",
            )
        options = [option for option in self._annotators if getattr(request, option)]
        if options and request.format != "full":
            raise RequestError(f"{options[0]}: this is for the full format only")
        if request.variables and count > limits.max_variable_addresses:
            raise RequestError(
                f"variables: the request has {count} addresses,"
                f" and max_variable_addresses is {limits.max_variable_addresses}",
                "too_large",
            )
        annotators = [self._annotators[option](request) for option in options]
        lookups = [
            Lookup(Query(module, f"modules[{index}]"), self._finder, self._builds, annotators)
            for index, module in enumerate(request.modules)
        ]
        self.counts.addresses += sum(len(module.addresses) for module in request.modules)
        return lookups


async def run_all(lookups: Sequence[Lookup]) -> None:
    if len(lookups) == 1:
        await lookups[0].run()
        return
    waiting = iter(lookups)

    async def work() -> None:
        for lookup in waiting:
            await lookup.run()

    async with asyncio.TaskGroup() as tasks:
        for _ in lookups[:_MODULES_AT_ONCE]:
            tasks.create_task(work())


def encode_module(lookup: Lookup, request: Request) -> Iterator[bytes]:
    yield msgspec.json.encode(lookup.header())[:-1] + b","
    if request.format == "compact":
        yield from CompactEncoder(lookup.batch, request.demangle).members()
    else:
        yield from FullEncoder(lookup.batch, request.demangle, lookup.extras).members()
    yield b"}"


def encode_response(lookups: Sequence[Lookup], request: Request) -> Iterator[bytes]:
    yield b'{"modules":['
    for index, lookup in enumerate(lookups):
        if index:
            yield b","
        yield from encode_module(lookup, request)
    yield b"]}"


async def stream_response(
    lookups: Sequence[Lookup], request: Request
) -> AsyncGenerator[bytes, None]:
    """NDJSON: each result as soon as its unit is decoded, and each module after its results."""
    # What became ready in which module; None once that module has no more to come.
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
