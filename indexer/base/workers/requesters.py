"""Says for whom a job is run, so that workers can be shared out fairly.

A context variable carries the answer, so every task that a request starts works for that request.
"""

from collections.abc import Callable
from contextvars import ContextVar


class Requester:
    """One request, or anything else that gets one share of the workers."""

    __slots__ = ()


class SharedWork(Requester):
    """Work that has no share of its own. Its jobs use the turns of everyone who asked for it."""

    __slots__ = ("has_begun", "queued_jobs", "sponsors")

    def __init__(self, sponsor: Requester) -> None:
        self.sponsors = {sponsor}
        self.has_begun = False  # whether any of its jobs has got a worker
        # Each key is a function that puts one waiting job into another requester's queue too.
        self.queued_jobs: dict[Callable[[Requester], None], None] = {}

    def add_sponsor(self, sponsor: Requester) -> None:
        if sponsor not in self.sponsors:
            self.sponsors.add(sponsor)
            for queue_for in self.queued_jobs:
                queue_for(sponsor)


# All that no request has asked for, such as a scan, counts as one requester.
_HOUSEKEEPING = Requester()
REQUESTER: ContextVar[Requester] = ContextVar("requester", default=_HOUSEKEEPING)


def begin_request() -> None:
    """Gives the current task, with the tasks that it starts from now on, a share of its own."""
    REQUESTER.set(Requester())
