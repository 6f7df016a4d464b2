"""Tests stored builds against what a report says, so that the caller can tell which one ran."""

from itertools import accumulate

from msgspec.structs import replace

from indexer.base.errors import Error
from indexer.base.tasks import SharedTasks, for_each
from indexer.store.manifest import Manifest, check_uncontested, find_build
from indexer.tables.probes import jobs
from indexer.tables.probes.model import SPACE, BiasSearch, BuildFindings
from indexer.tables.running.small_jobs import SmallJobs
from symserver.artifacts.batched_files import BatchedFiles
from symserver.symbolize.service import Service
from symserver.wire.build_id import catalog_key, parse_build_id
from symserver.wire.crashes.probes import (
    MOST_BARE_ADDRESSES,
    MOST_SEARCHED_BUILDS,
    BiasRequest,
    CheckRequest,
)
from symserver.wire.errors import RequestError

_NOT_STORED = "the build is not stored"
_BUILDS_AT_ONCE = 256
# A thorough check costs about as much as a first lookup in the build. A few builds get one whatever
# their size, and more of them while their files, in all, take about a second to read.
_ALWAYS_THOROUGH, _THOROUGH_BYTES = 8, 64 << 20


async def check_builds(service: Service, request: CheckRequest) -> list[BuildFindings]:
    ids = [parse_build_id(each, f"build_ids[{n}]") for n, each in enumerate(request.build_ids)]
    count = len(request.probes)
    if not all(0 <= position < count for report in request.reports for position in report):
        raise RequestError(f"reports: give positions among the {count} probes, from 0")
    affordable = list(dict.fromkeys(ids))[: service.options.limits.max_addresses // (count or 1)]
    check = _Check(service, request)
    await check.run(affordable)
    too_many = BuildFindings.unchecked(count, "the check would exceed max_addresses")
    return [check.found.get(build_id, too_many) for build_id in ids]


class _Check:
    """One request's work. What goes wrong with a build becomes that build's hint."""

    def __init__(self, service: Service, request: CheckRequest) -> None:
        self.found: dict[str, BuildFindings] = {}
        self._runner = service.runner
        self._asked = request.probes, request.reports
        self._count = len(request.probes)
        # The service's finder would count each candidate as used, which keeps it from expiring.
        self._files = BatchedFiles(service.store.catalog)
        self._tasks = SharedTasks()
        self._small_jobs = SmallJobs(service.runner, self._tasks)
        self._survivors: dict[str, Manifest] = {}

    async def run(self, build_ids: list[str]) -> None:
        try:
            await for_each(build_ids, self._check_cheaply, _BUILDS_AT_ONCE)
        finally:
            await self._tasks.close()
        survivors = [build_id for build_id in build_ids if build_id in self._survivors]
        totals = accumulate(self._survivors[build_id].size for build_id in survivors)
        count = max(_ALWAYS_THOROUGH, sum(total <= _THOROUGH_BYTES for total in totals))
        await for_each(survivors[:count], self._check_thoroughly, self._runner.size)
        for build_id in survivors[count:]:
            self._add_hint(build_id, "too many builds are left to read the debug files of all")

    async def _check_cheaply(self, build_id: str) -> None:
        try:
            build = await find_build(self._files, catalog_key(build_id))
            check_uncontested(build_id, build)
            if build is None:
                self.found[build_id] = BuildFindings.unchecked(self._count, _NOT_STORED)
                return
            look = await self._small_jobs.run(jobs.check_cheaply, build.manifest, *self._asked)
        except Error as error:
            self.found[build_id] = BuildFindings.unchecked(self._count, str(error))
            return
        self.found[build_id] = look.found
        if not look.is_final:
            self._survivors[build_id] = build.manifest

    async def _check_thoroughly(self, build_id: str) -> None:
        job, manifest = jobs.check_thoroughly, self._survivors[build_id]
        try:
            self.found[build_id] = await self._runner.run(job, manifest, *self._asked)
        except Error as error:
            self._add_hint(build_id, str(error))

    def _add_hint(self, build_id: str, hint: str) -> None:
        self.found[build_id] = replace(self.found[build_id], hint=hint)


async def find_biases(service: Service, request: BiasRequest) -> list[BiasSearch]:
    ids = [parse_build_id(each, f"build_ids[{n}]") for n, each in enumerate(request.build_ids)]
    addresses = request.addresses
    for field, count, limit in (
        ("build_ids", len(ids), MOST_SEARCHED_BUILDS),
        ("addresses", len(addresses), MOST_BARE_ADDRESSES),
    ):
        if count > limit:
            raise RequestError(f"{field}: there are {count}, and the limit is {limit}", "too_large")
    if not all(0 <= address < SPACE for address in addresses):
        raise RequestError("addresses: give integers from 0 to 2**64-1")
    found: dict[str, BiasSearch] = {}
    tasks = SharedTasks()
    small_jobs = SmallJobs(service.runner, tasks)

    async def search(build_id: str) -> None:
        build, failure = await service.finder.gather(build_id, needs_executable=True)
        if build is None or (failure is not None and build.executable is None):
            found[build_id] = BiasSearch(hint=str(failure) if build else _NOT_STORED)
            return
        try:
            found[build_id] = await small_jobs.run(
                jobs.find_biases, build.manifest, addresses, request.is_stepped_back
            )
        except Error as error:
            found[build_id] = BiasSearch(hint=str(error))

    try:
        await for_each(list(dict.fromkeys(ids)), search, _BUILDS_AT_ONCE)
    finally:
        await tasks.close()
    return [found[build_id] for build_id in ids]
