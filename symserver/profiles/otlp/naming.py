"""Names a request's locations in a server, with whatever is known when the deadline comes."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Sequence

from indexer.base.errors import Error
from indexer.base.workers.allocation import keep_freed_memory
from symserver.process.file_layout import LAYOUT_MISMATCH
from symserver.profiles.otlp.splice import Answered, splice_names
from symserver.profiles.otlp.survey import SoughtAddresses, survey
from symserver.symbolize.compact import CompactEncoder
from symserver.symbolize.hints import reason_names
from symserver.symbolize.lookup import Lookup
from symserver.symbolize.service import Service
from symserver.wire.request import Module, Request

# This many lookups may go on after their deadline. The second limit keeps one slow download,
# which every batch asks for again, from taking all the places.
_MOST_LATE, _MOST_LATE_PER_BUILD = 256, 4
_FETCHES_AT_ONCE = 16
_ADDRESSES_PER_TURN = 4096


class _MappingLookup:
    def __init__(self, service: Service, sought: SoughtAddresses) -> None:
        self.sought = sought
        self.build_id = sought.mapping.build_id or ""
        self.why_unanswered = "deadline"
        self._service = service
        self._lookup: Lookup | None = None  # is set once some addresses can be answered
        self._answered_units: set[int] = set()

    async def run(self, fetches: asyncio.Semaphore) -> None:
        finder = self._service.finder
        needs_fetch = False
        with contextlib.suppress(Error):  # the lookup meets it again, and reports it
            needs_fetch = finder.may_yet_find(self.build_id) and not await finder.find(
                self.build_id
            )
        async with fetches if needs_fetch else contextlib.nullcontext():
            mapping, addresses = self.sought.mapping, memoryview(self.sought.addresses).cast("Q")
            reasons = await self._reasons(mapping.probes(addresses[0]))
            are_files_own = mapping.has_files_own_addresses(reasons)
            if not are_files_own:
                stored = await self._service.engine.code_segments(self.build_id)
                if (placed := mapping.in_stored_file(stored)) is None:
                    self.why_unanswered = LAYOUT_MISMATCH
                    return
                mapping = placed
            lookup = self._plan(mapping.module(addresses, are_files_own))
            async for units in lookup.steps():
                self._lookup = lookup
                self._answered_units.update(units)

    async def answer(self) -> Answered | None:
        """Returns what is known by now. The lookup may go on, but only to fill the tables."""
        if (lookup := self._lookup) is None:
            return None
        if late_units := set(lookup.batch.units) - self._answered_units:
            lookup.batch.give_up(late_units)
        status = lookup.header().status
        encoder = CompactEncoder(lookup.batch, True)
        for first in range(0, self.sought.size, _ADDRESSES_PER_TURN):
            encoder.pack(first, min(first + _ADDRESSES_PER_TURN, self.sought.size))
            await asyncio.sleep(0)
        return self.sought.locations, encoder.packed(), "deadline" if status == "found" else status

    def _plan(self, module: Module) -> Lookup:
        # Each is planned alone. The modules of one request share a few turns, which cold builds
        # would hold until the deadline while warm ones waited.
        return self._service.engine.plan(Request([module]))[0]

    async def _reasons(self, probes: Sequence[Module]) -> list[list[str]]:
        reasons = []
        for lookup in map(self._plan, probes):
            await lookup.run()
            for position in range(lookup.batch.size):
                lookup.batch.look_up(position, False)
                reasons.append(reason_names(lookup.batch.reasons))
        return reasons


class RequestNamer:
    def __init__(self, service: Service) -> None:
        keep_freed_memory()
        self.outcomes = Counter(named=0)  # of all locations so far; the other keys are reasons
        self._service = service
        self._fetches = asyncio.Semaphore(_FETCHES_AT_ONCE)
        self._late: dict[asyncio.Task[None], _MappingLookup] = {}

    async def close(self) -> None:
        for task in self._late:
            task.cancel()
        await asyncio.gather(*self._late, return_exceptions=True)

    async def name(self, body: bytes) -> bytes:
        """Raises MalformedError for a request that is damaged or of another version."""
        pool, limits = self._service.input_pool, self._service.options.limits
        timeout, size = limits.decode_timeout, len(body)
        sought, outcomes = await pool.run(
            survey, body, limits.max_addresses, timeout=timeout, input_size=size
        )
        answers = []
        for lookup in await self._run_until_deadline(sought):
            if answer := await lookup.answer():
                answers.append(answer)
            else:
                outcomes[lookup.why_unanswered] += lookup.sought.size
        if answers:
            body, more = await pool.run(
                splice_names, body, answers, timeout=timeout, input_size=size
            )
            outcomes += more
        self.outcomes.update(+outcomes)
        return body

    async def _run_until_deadline(self, sought: list[SoughtAddresses]) -> list[_MappingLookup]:
        lookups = [_MappingLookup(self._service, each) for each in sought]
        tasks = {asyncio.create_task(each.run(self._fetches)): each for each in lookups}
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=self._service.options.otlp.otlp_deadline)
        finally:
            self._carry_on({task: each for task, each in tasks.items() if not task.done()})
        for task in tasks:
            if task.done():
                task.result()  # a lookup reports its failures, so only a bug can raise here
        return lookups

    def _carry_on(self, unfinished: dict[asyncio.Task[None], _MappingLookup]) -> None:
        """Lets lookups finish for the sake of the next batch, as far as there is room."""
        by_build = Counter(each.build_id for each in self._late.values())
        room = self._service.options.limits.max_addresses
        room -= sum(each.sought.size for each in self._late.values())
        for task, lookup in unfinished.items():
            is_full = len(self._late) >= _MOST_LATE or lookup.sought.size > room
            if is_full or by_build[lookup.build_id] >= _MOST_LATE_PER_BUILD:
                task.cancel()
                continue
            by_build[lookup.build_id] += 1
            room -= lookup.sought.size
            self._late[task] = lookup
            task.add_done_callback(self._late.pop)
