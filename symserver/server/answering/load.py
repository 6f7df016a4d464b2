"""How busy a process's event loop is."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from symserver.web.http.moving import Mover

# Of its time. Beyond this, requests mostly wait for each other.
_SATURATED = 0.8


class LoopLoad(NamedTuple):
    is_saturated: bool
    clients: int  # the connections that have lately asked what any process might answer

    def surplus(self, fair_share: int) -> int:
        return self.clients - fair_share if self.is_saturated else 0


class LoadMeter(selectors.DefaultSelector):
    """Times the event loop's waits. Processor time would not do, since a loop that must share its
    core can be saturated with a part of it."""

    def __init__(self) -> None:
        super().__init__()
        self._since = time.monotonic()
        self._waited = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        started = time.monotonic()
        events = super().select(timeout)
        self._waited += time.monotonic() - started
        return events

    def measure(self, mover: Mover) -> LoopLoad:
        """The load since the last call."""
        now = time.monotonic()
        is_saturated = self._waited < (1 - _SATURATED) * (now - self._since)
        self._since, self._waited = now, 0.0
        return LoopLoad(is_saturated, mover.count_clients())


def run_metered(main: Callable[[LoadMeter], Coroutine[Any, Any, None]]) -> None:
    meter = LoadMeter()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(meter)) as runner:
        runner.run(main(meter))
