"""Takes one module of one request from its build-id to the tables that answer its addresses."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Protocol

from indexer.base.errors import Error, JobTimeoutError, LimitError, MalformedError, UpstreamError
from indexer.store.manifest import DWO_PREFIX, Build, Manifest
from indexer.tables.running.small_jobs import SmallJobs
from symserver.artifacts.finder import StoredBuildFinder
from symserver.symbolize.batch import Batch
from symserver.symbolize.builds import OpenBuilds
from symserver.symbolize.open_build import OpenBuild, Tables
from symserver.symbolize.query import Query
from symserver.wire.request import Module
from symserver.wire.response import FrameExtras, ModuleHeader, Stats

# Only this many modules of one request do costly work at once, to leave room for other requests.
COSTLY_MODULES_AT_ONCE = 16
# A build whose files add up to no more than this is opened in a few milliseconds.
_SMALL_BUILD = 1 << 20

log = logging.getLogger(__name__)


class Annotator(Protocol):
    """Finds the fields that one of a request's options adds to frames."""

    async def annotate(
        self, build: OpenBuild, batch: Batch, positions: Sequence[int], stats: Stats
    ) -> Mapping[int, Sequence[FrameExtras]]:
        """Returns, by position, fields for each of the frames that `frame_places` lists.

        A position may be left out. A failure is reported in the fields, and is never raised.
        """


class Crowd:
    """What the lookups of a request share, if there are too many to do costly work at once."""

    def __init__(self, builds: OpenBuilds) -> None:
        self.turns = asyncio.Semaphore(COSTLY_MODULES_AT_ONCE)
        self.small_jobs = builds.new_small_jobs()


class Lookup:
    def __init__(
        self,
        query: Query,
        finder: StoredBuildFinder,
        builds: OpenBuilds,
        annotators: Collection[Annotator] = (),
        crowd: Crowd | None = None,
    ) -> None:
        self.batch = Batch(query)
        self.extras: dict[int, list[FrameExtras]] = {}  # by position, one for each frame
        self._annotators = annotators
        self.manifest: Manifest | None = None
        self._build_id = query.build_id
        self._finder = finder
        self._builds = builds
        self._crowd = crowd
        self._turns_held: asyncio.Semaphore | None = None
        self._stats = Stats(0, 0, 0)
        self._error: Error | None = None
        self._fetch_failure: Error | None = None

    async def run(self) -> None:
        async for _ in self.steps():
            pass

    async def steps(self) -> AsyncIterator[list[int]]:
        """Yields the units whose addresses can now be answered; unit 0 stands for no unit."""
        batch = self.batch
        build = small_jobs = None
        try:
            if self._crowd is not None:
                await asyncio.sleep(0)  # thousands of warm modules would hold up the event loop
            if (found := await self._find()) is not None:
                self.manifest = found.manifest
                if self._crowd is not None:
                    small_jobs = await self._join(self._crowd, found)
                opened = await self._builds.open(found.manifest, self._stats, small_jobs)
                if names := batch.query.names():
                    await self._builds.index_names(opened, names, self._stats)
                build = opened
        except Error as error:
            self._fail(error)
        if build is None:
            self._end_turn()
            yield [0]
            return
        self._stats.units_total = len(build.unit_map)
        batch.locate(build.symbols, build.unit_map, _supplement(build.manifest))
        await self._builds.look_for_shared(build, batch)
        ready, pending = self._builds.tables_for(build, batch, self._stats, small_jobs)
        with self._builds.waiting_for(pending):
            self._supply(list(ready), ready)
            await self._annotate(build, [0, *ready])
            yield [0, *ready]
            while pending:
                done, _ = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    units = pending.pop(task)
                    try:
                        self._supply(units, task.result())
                    except Error as error:
                        self._fail(error)
                        batch.give_up(units)
                    await self._annotate(build, units)
                    yield units
        self._end_turn()
        self._builds.note_use(build, self._stats)

    def header(self) -> ModuleHeader:
        status, retryable, hint = "found", False, None
        if self._error is not None:
            status, retryable = classify(self._error)
            hint = str(self._error)
        elif self.manifest is None:
            status = "missing"
            hint = "No file with this build-id is stored. Index its debug file or package."
            hint += " An id must be given whole." if len(self._build_id) < 32 else ""
        elif self._fetch_failure is not None:
            retryable = classify(self._fetch_failure)[1]
            hint = partial_hint(self._fetch_failure)
        return ModuleHeader(
            build_id=self._build_id,
            status=status,
            revision=self.manifest.revision if self.manifest else None,
            retryable=retryable,
            hint=hint,
            stats=self._stats if self.manifest else None,
        )

    async def _find(self) -> Build | None:
        if self._crowd is not None and self._finder.may_yet_find(self._build_id):
            await self._take_turn(self._crowd)  # finding the build may take a download
        found, self._fetch_failure = await self._finder.gather(
            self._build_id, needs_executable(self.batch.query.module)
        )
        self._end_turn()
        return found

    async def _join(self, crowd: Crowd, found: Build) -> SmallJobs | None:
        """Waits for a turn if the module is costly. Returns where a small build's jobs go."""
        is_small = _is_small(found)
        if self._annotators or not is_small:
            await self._take_turn(crowd)
        return crowd.small_jobs if is_small else None

    async def _take_turn(self, crowd: Crowd) -> None:
        await crowd.turns.acquire()
        self._turns_held = crowd.turns

    def _end_turn(self) -> None:
        """An exception may skip this, because it ends all the other lookups of the request too."""
        if self._turns_held is not None:
            self._turns_held.release()
            self._turns_held = None

    async def _annotate(self, build: OpenBuild, units: list[int]) -> None:
        for annotator in self._annotators:
            positions = self.batch.positions_in(units)
            found = await annotator.annotate(build, self.batch, positions, self._stats)
            for position, frames in found.items():
                before = self.extras.get(position) or [FrameExtras()] * len(frames)
                self.extras[position] = [old | new for old, new in zip(before, frames, strict=True)]

    def _supply(self, units: list[int], tables: Tables) -> None:
        for unit in units:
            self.batch.supply(unit, tables[unit])

    def _fail(self, error: Error) -> None:
        log.warning("build %s: %s", self._build_id, error)
        self._error = self._error or error


def needs_executable(module: Module) -> bool:
    """File offsets need the executable, since a separate debug file has offsets of its own."""
    return module.kind == "file_offset" or module.mapping is not None


def partial_hint(fetch_failure: Error) -> str:
    return f"Answered from the files at hand, which are not all: {fetch_failure}"


def classify(error: Error) -> tuple[str, bool]:
    """Returns a module's status for this error, and whether asking again may help."""
    if isinstance(error, MalformedError):
        return "malformed", False
    if isinstance(error, UpstreamError):
        return "upstream_failed", True
    if isinstance(error, LimitError):
        return "too_large", False
    return "timeout" if isinstance(error, JobTimeoutError) else "internal_error", True


def _is_small(build: Build) -> bool:
    """A dwz file does not count, since only parts are read. DWO files hold the units themselves."""
    manifest = build.manifest
    if any(key.startswith(DWO_PREFIX) for key in manifest.companions):
        return False
    digests = manifest.primary, manifest.executable, manifest.symbols
    return sum([file.size for file in build.files if file.digest in digests]) <= _SMALL_BUILD


def _supplement(manifest: Manifest) -> str:
    """Names the dwz file for a hint. If a build needs one, it is the first of its companions."""
    key = next(iter(manifest.companions), DWO_PREFIX)
    return "" if key.startswith(DWO_PREFIX) else f"its id is {key}"
