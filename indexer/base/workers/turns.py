"""Decides which waiting job gets a worker next.

Each requester has a queue, and a free worker goes to the requester with the fewest jobs running.
That is not enough when every worker is on a long job that cannot be split, such as reading a
package. So there are also a few spare workers, each only for inputs within one range of sizes.
"""

import asyncio
import contextlib
import math
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator

from indexer.base.workers.requesters import REQUESTER, Requester, SharedWork

# The largest input of each spare worker, in bytes. Each takes what is too large for the one before.
SPARE_SIZES = (64 << 10, 2 << 20, 64 << 20)
# A lane is a group of workers. A spare worker is a lane of its own, named by its largest input.
MAIN_LANE = math.inf


class Turns:
    def __init__(self, size: int) -> None:
        self._free: dict[float, int] = {MAIN_LANE: size, **dict.fromkeys(SPARE_SIZES, 1)}
        # The requester that has gone longest without a worker comes first.
        self._queues: OrderedDict[Requester, OrderedDict[_Ticket, None]] = OrderedDict()
        self._running: Counter[Requester] = Counter()

    @contextlib.asynccontextmanager
    async def take(self, input_size: float) -> AsyncIterator[float]:
        """Waits for the current requester's turn, and yields the lane in which its job may run."""
        ticket = _Ticket(self._queues, input_size)
        self._give_turns()
        try:
            yield await asyncio.shield(ticket.lane)
        finally:
            if ticket.charged is None:
                ticket.leave_queues()
            else:
                self._free[ticket.lane.result()] += 1
                self._running -= Counter([ticket.charged])
                self._send_to_back(ticket.charged)
            self._give_turns()

    def _give_turns(self) -> None:
        while self._queues and self._free[MAIN_LANE]:
            self._give(min(self._queues, key=self._running.__getitem__), MAIN_LANE)
        for requester in list(self._queues):
            # A requester that has a worker gets no spare one, since it is already making progress.
            if requester in self._queues and not self._running[requester]:
                lane = next(iter(self._queues[requester])).own_lane
                if self._free[lane]:
                    self._give(requester, lane)

    def _give(self, requester: Requester, lane: float) -> None:
        ticket = next(iter(self._queues[requester]))
        ticket.begin(requester, lane)
        self._free[lane] -= 1
        self._running[requester] += 1
        self._send_to_back(requester)

    def _send_to_back(self, requester: Requester) -> None:
        if requester in self._queues:
            self._queues.move_to_end(requester)


class _Ticket:
    """One job's place in the queues. A shared job stands in the queue of each of its sponsors."""

    def __init__(
        self, queues: "OrderedDict[Requester, OrderedDict[_Ticket, None]]", input_size: float
    ) -> None:
        self.own_lane = next((size for size in SPARE_SIZES if input_size <= size), MAIN_LANE)
        self.lane: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self.charged: Requester | None = None  # the requester whose turn it has used
        self._queues = queues
        self._owner = REQUESTER.get()
        self._requesters: set[Requester] = set()
        self.queue_for(self._owner)

    def queue_for(self, requester: Requester) -> None:
        if requester in self._requesters:
            return
        self._requesters.add(requester)
        if isinstance(requester, SharedWork):
            requester.queued_jobs[self.queue_for] = None
            for sponsor in requester.sponsors:
                self.queue_for(sponsor)
        else:
            self._queues.setdefault(requester, OrderedDict())[self] = None

    def begin(self, charged: Requester, lane: float) -> None:
        self.charged = charged
        if isinstance(self._owner, SharedWork):
            self._owner.has_begun = True
        self.leave_queues()
        self.lane.set_result(lane)

    def leave_queues(self) -> None:
        for requester in self._requesters:
            if isinstance(requester, SharedWork):
                del requester.queued_jobs[self.queue_for]
            else:
                del self._queues[requester][self]
                if not self._queues[requester]:
                    del self._queues[requester]
