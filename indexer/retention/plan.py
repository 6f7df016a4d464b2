"""Chooses what retention deletes. It only reads, so a plan may be stale before it is complete."""

import heapq
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence

from indexer.inputs.options import Retention
from indexer.retention.lookahead import Lookahead
from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import Database, LongReader, Reader
from indexer.store.catalog.retention import RetentionUnit, UnusedOffer

_UNITS_PER_PAGE = 250
# Finding the least recently used units means reading the whole table, so many are listed at once.
_UNITS_PER_LISTING = 50_000


class Plan:
    """A list of deletions, in which a dwz or DWO file comes after all the builds that need it."""

    def __init__(self, reader: Reader) -> None:
        self.steps: list[RetentionUnit | UnusedOffer] = []
        self.freed_size = 0
        self._reader = reader
        self._lookahead = Lookahead(reader)
        self._gone: set[str] = set()
        # For each blob and package that the steps touch: how many rows will still refer to it. A
        # count is read before any step touches it, so carrying out the steps cannot spoil it.
        self._references: dict[str, int] = {}
        self._links: dict[bytes, int] = {}

    async def look_ahead(self, names: Collection[str]) -> list[RetentionUnit | None]:
        """Returns those of these units that are not in the plan, with None for each that somebody
        else has deleted."""
        names = [name for name in names if name not in self._gone]
        self._lookahead = Lookahead(self._reader)
        await self._lookahead.load(names)
        return [await self.find_unit(name) for name in names]

    async def find_unit(self, name: str) -> RetentionUnit | None:
        return next(iter(await self._lookahead.units([name])), None)

    def may_delete(self, unit: RetentionUnit) -> bool:
        is_free = not unit.is_pinned and unit.needed_by <= self._gone
        return is_free and unit.name not in self._gone

    async def add_unit(self, unit: RetentionUnit) -> list[RetentionUnit]:
        """Plans to delete the unit, and the dwz and DWO files that nothing else needs.

        Returns the builds that were protected only because this unit claimed to need them.
        """
        released = []
        pending = [unit]
        await self._add_files(unit)
        while pending:
            for companion in await self._lookahead.companions(pending.pop().needs):
                if not self.may_delete(companion):
                    continue
                # Any file can claim to need a program, so a program is not deleted along with it.
                if companion.has_code:
                    released.append(companion)
                else:
                    await self._add_files(companion)
                    pending.append(companion)
        return released

    async def add_offer(self, offer: UnusedOffer) -> None:
        self.steps.append(offer)
        await self._release(await queries.offered_sources(self._reader, [offer.path]))

    async def _add_files(self, unit: RetentionUnit) -> None:
        self.steps.append(unit)
        self._gone.add(unit.name)
        sources = await self._lookahead.sources(unit)
        links = Counter(source.package for source in sources)
        unseen = [package for package in links if package not in self._links]
        self._links |= await queries.count_links(self._reader, unseen)
        for package, count in links.items():
            self._links[package] = self._links.get(package, 0) - count
        unlinked = [package for package in links if self._links[package] == 0]
        offered = await queries.offered_sources(self._reader, unlinked)
        await self._release([*unit.files.items(), *(row[:2] for row in sources), *offered])

    async def _release(self, rows: Sequence[tuple[str, int]]) -> None:
        unseen = {digest for digest, _ in rows if digest not in self._references}
        self._references |= await self._lookahead.references(unseen)
        for digest, size in rows:
            self._references[digest] = self._references.get(digest, 0) - 1
            if self._references[digest] == 0:
                self.freed_size += size
                del self._references[digest]


async def plan_retention(
    database: Database, retention: Retention, stored_size: int
) -> AsyncIterator[Plan]:
    """Plans to delete what was used longest ago, until the rest is within both limits.

    Yields the same plan again and again, each time with only its next few steps. The steps are the
    same whether or not the caller carries them out in between.
    """
    reader = LongReader(database)
    planner = _Planner(reader, retention, stored_size)
    if not planner.is_due(0):
        return
    # Packages of unused sources are deleted by age along with the builds. Otherwise they could fill
    # `max_store_size`, and every build would be deleted to make room.
    planner.offers = sorted(await queries.unlinked_offers(reader), key=lambda o: -o.added_at)
    async for page in planner.pages():
        is_complete = await planner.plan_page(page)
        if planner.plan.steps:
            yield planner.plan
            planner.plan.steps = []
        if is_complete:
            return


class _Planner:
    def __init__(self, reader: Reader, retention: Retention, stored_size: int) -> None:
        self.plan = Plan(reader)
        self.offers: list[UnusedOffer] = []  # the newest first
        self._reader = reader
        self._retention = retention
        self._stored_size = stored_size
        self._may_have_shrunk = False
        self._now = time.time()
        self._queue: list[tuple[int, str]] = []

    def is_due(self, used_at: int) -> bool:
        # The catalog's times are rounded down to seconds.
        is_too_old = 0 < self._retention.max_age < self._now - (used_at + 1)
        size = self._stored_size - self.plan.freed_size
        return is_too_old or 0 < self._retention.max_store_size < size

    async def pages(self) -> AsyncIterator[list[tuple[int, str]]]:
        """All the units in the order of their use. An empty page marks the end."""
        last = -1, ""
        while True:
            listed = await queries.names_by_use(self._reader, last, _UNITS_PER_LISTING)
            for start in range(0, len(listed), _UNITS_PER_PAGE):
                yield listed[start : start + _UNITS_PER_PAGE]
            if len(listed) < _UNITS_PER_LISTING:
                break
            last = listed[-1]
            self._may_have_shrunk = True  # the next listing will not show what others deleted
        yield []

    async def plan_page(self, page: Sequence[tuple[int, str]]) -> bool:
        """Adds the steps up to the page's last unit. Returns True if nothing later is due."""
        plan, queue, offers = self.plan, self._queue, self.offers
        units = await plan.look_ahead([name for _, name in page])
        self._may_have_shrunk |= not all(units)
        if self._may_have_shrunk and (any(units) or not page):
            await self._measure_again()
        for entry in page:
            heapq.heappush(queue, entry)
        while (queue and queue[0] <= page[-1]) if page else (queue or offers):
            if offers and (not queue or offers[-1].added_at <= queue[0][0]):
                if not self.is_due(offers[-1].added_at):
                    return True
                await plan.add_offer(offers.pop())
                continue
            used_at, name = heapq.heappop(queue)
            if not self.is_due(used_at):
                return True
            unit = await plan.find_unit(name)
            if unit is None or not plan.may_delete(unit):
                continue
            later = [unit] if unit.used_at > used_at else await plan.add_unit(unit)
            for build in later:
                heapq.heappush(queue, (build.used_at, build.name))
        return False

    async def _measure_again(self) -> None:
        """Counts what another `gc` has freed meanwhile, or both would free the whole excess."""
        self._may_have_shrunk = False
        if self._retention.max_store_size:
            size = await queries.stored_size(self._reader)
            self._stored_size = min(self._stored_size, size + self.plan.freed_size)
