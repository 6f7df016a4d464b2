"""Has workers write a build's slices and its GSYM file.

The writers are imported late, because every command that reads a store loads this module.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from indexer.base.errors import Error
from indexer.base.tasks import SharedTasks
from indexer.elf.identity import FileFormat
from indexer.elf.layout import origin_of
from indexer.store.cache.derived import CacheRefusedError
from indexer.store.manifest import Manifest
from indexer.tables.exports.export import Export, Reasons
from indexer.tables.reasons import Explanation, Reason
from indexer.tables.running.prepare import prepare
from indexer.tables.running.runner import JobRunner
from symserver.artifacts.finder import StoredBuildFinder
from symserver.symbolize import hints, translate
from symserver.symbolize.batch import Batch
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.lookup import classify, needs_executable, partial_hint
from symserver.symbolize.open_build import OpenBuild
from symserver.symbolize.query import Query, check_address_count
from symserver.wire.errors import RequestError, not_stored
from symserver.wire.request import Module
from symserver.wire.response import Stats

if TYPE_CHECKING:
    from indexer.tables.exports.slices.writer import SliceOptions


class ExportedBuild(NamedTuple):
    manifest: Manifest
    fetch_failure: Error | None


class Exporter:
    def __init__(
        self,
        finder: StoredBuildFinder,
        builds: OpenBuilds,
        runner: JobRunner,
        background: JobRunner,
    ) -> None:
        self._finder = finder
        self._builds = builds
        self._storage = runner.storage
        self._runner = runner
        self._background = background
        self._writing = SharedTasks()

    async def close(self) -> None:
        await self._writing.close()

    def plan(self, module: Module) -> Query:
        """Checks a request for a slice."""
        if not module.addresses:
            raise RequestError("addresses: give at least one")
        check_address_count(len(module.addresses), self._storage.limits.max_addresses)
        return Query(module, "module")

    async def find(self, build_id: str, module: Module | None = None) -> ExportedBuild:
        by_offset = module is not None and needs_executable(module)
        build, failure = await self._finder.gather(build_id, by_offset)
        if build is None:
            raise not_stored(build_id)
        is_kallsyms = build.manifest.format == FileFormat.KALLSYMS
        if failure and (is_kallsyms or (by_offset and not build.executable)):
            raise failure
        if is_kallsyms:  # its addresses hold for one boot only
            raise RequestError(
                f"only a copy of /proc/kallsyms is stored for {build_id}: index the vmlinux",
                "missing",
            )
        return ExportedBuild(build.manifest, failure)

    async def slice(self, manifest: Manifest, query: Query) -> Export:
        from indexer.tables.exports import jobs

        build = await self._builds.open(manifest, Stats(0, 0, 0))
        await self._builds.index_names(build, query.names(), Stats(0, 0, 0))
        options = await asyncio.to_thread(_place, build, query)
        return await self._runner.run(jobs.make_slice, manifest, options)

    async def gsym(self, manifest: Manifest, build_id: str, demangle: bool) -> Export:
        """Requests for the same file share the work of writing it."""
        from indexer.tables.exports import jobs

        key = jobs.gsym_key(manifest, _uuid(build_id), demangle, self._storage.limits)
        writing = self._writing.share(key, lambda: self._gsym(key, manifest, build_id, demangle))
        return await self._writing.result_of(writing)

    async def _gsym(self, key: str, manifest: Manifest, build_id: str, demangle: bool) -> Export:
        from indexer.tables.exports import jobs
        from indexer.tables.exports.gsym.writer import GsymOptions

        if cached := await asyncio.to_thread(jobs.cached_gsym, self._storage, key):
            return cached
        symbols = (await self._builds.open(manifest, Stats(0, 0, 0))).symbols
        # A GSYM file is searched by the addresses that a request calls `virtual`.
        windows = translate.windows_for(Module(build_id, ()), symbols)
        assert not isinstance(windows, Explanation)
        code = [(window.target, window.target + window.size) for window in windows]
        options = GsymOptions(_uuid(build_id), demangle, code, origin_of(symbols.layout))
        with contextlib.suppress(CacheRefusedError):  # the job then decodes the shards itself
            await prepare(self._background, manifest)
        return await self._background.run(jobs.make_gsym, manifest, options)


def explain(
    details: Mapping[int, str], fetch_failure: Error | None = None
) -> tuple[list[str], str | None]:
    """Returns an export's `reasons` and `hint`. The keys of `details` are `Reason` bits."""
    if fetch_failure is not None:
        return [classify(fetch_failure)[0], *explain(details)[0]], partial_hint(fetch_failure)
    if not details:
        return [], None
    return [*hints.reason_names(sum(details))], hints.hint_for(sum(details), details[min(details)])


def _uuid(build_id: str) -> bytes:
    try:
        return bytes.fromhex(build_id)
    except ValueError:  # a Go build id is text, and too long for GSYM's UUID field
        return b""


def _place(build: OpenBuild, query: Query) -> "SliceOptions":
    from indexer.tables.exports.slices.writer import SliceOptions

    batch = Batch(query)
    batch.locate(build.symbols, build.unit_map, "")
    addresses = set()
    unplaced = Reasons()
    for position in range(batch.size):
        batch.look_up(position, False)
        # The batch has no tables, so an address that lies in code gets one of these two reasons.
        if batch.reasons & (Reason.NO_LINE_INFO | Reason.MALFORMED):
            addresses.add(batch.targets.at(position))
        else:
            unplaced.add(batch.reasons, batch.detail)
    # The slice keeps the symbols that the request names, so that the client can ask by them too.
    names = query.names()
    landmarks = [build.symbols.addresses[s] for name in names for s in build.symbols.named(name)]
    return SliceOptions(sorted(addresses), landmarks, unplaced.details)
