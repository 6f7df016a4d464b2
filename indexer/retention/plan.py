"""Chooses what retention deletes. It only reads, so a plan may be stale before it is complete."""

import heapq
import time
from collections import Counter
from collections.abc import Sequence

from indexer.inputs.options import Retention
from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import Reader
from indexer.store.catalog.retention import RetentionUnit, UnusedOffer


class Plan:
    """A list of deletions, in which a dwz or DWO file comes after all the builds that need it."""

    def __init__(self, reader: Reader) -> None:
        self.steps: list[RetentionUnit | UnusedOffer] = []
        self.freed_size = 0
        self._reader = reader
        self._gone: set[str] = set()
        # For each blob and package that the steps touch: how many rows will still refer to it.
        self._references: dict[str, int] = {}
        self._links: dict[bytes, int] = {}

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
            for name in await queries.names_under(self._reader, pending.pop().needs):
                companion = await queries.find_unit(self._reader, name)
                if companion is None or not self.may_delete(companion):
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
        sources = await queries.linked_sources(self._reader, unit)
        links = Counter(package for _, _, package in sources)
        unseen = [package for package in links if package not in self._links]
        self._links |= await queries.count_links(self._reader, unseen)
        for package, count in links.items():
            self._links[package] = self._links.get(package, 0) - count
        unlinked = [package for package in links if self._links[package] == 0]
        offered = await queries.offered_sources(self._reader, unlinked)
        await self._release([*unit.files.items(), *(row[:2] for row in sources), *offered])

    async def _release(self, rows: Sequence[tuple[str, int]]) -> None:
        unseen = {digest for digest, _ in rows if digest not in self._references}
        self._references.update(await queries.count_references(self._reader, unseen))
        for digest, size in rows:
            self._references[digest] = self._references.get(digest, 0) - 1
            if self._references[digest] == 0:
                self.freed_size += size


async def plan_retention(reader: Reader, retention: Retention, stored_size: int) -> Plan:
    """Plans to delete what was used longest ago, until the rest is within both limits."""
    plan = Plan(reader)
    now = time.time()

    def is_due(used_at: int) -> bool:
        # The catalog's times are rounded down to seconds.
        is_too_old = 0 < retention.max_age < now - (used_at + 1)
        return is_too_old or 0 < retention.max_store_size < stored_size - plan.freed_size

    if not is_due(0):
        return plan
    # Packages of unused sources are deleted by age along with the builds. Otherwise they could fill
    # `max_store_size`, and every build would be deleted to make room.
    offers = await queries.unlinked_offers(reader)
    offers.sort(key=lambda offer: -offer.added_at)
    queue = await queries.names_by_use(reader)
    heapq.heapify(queue)
    while queue or offers:
        if offers and (not queue or offers[-1].added_at <= queue[0][0]):
            if not is_due(offers[-1].added_at):
                break
            await plan.add_offer(offers.pop())
            continue
        used_at, name = heapq.heappop(queue)
        if not is_due(used_at):
            break
        unit = await queries.find_unit(reader, name)
        if unit is None or not plan.may_delete(unit):
            continue
        later = [unit] if unit.used_at > used_at else await plan.add_unit(unit)
        for build in later:
            heapq.heappush(queue, (build.used_at, build.name))
    return plan
