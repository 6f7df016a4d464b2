"""How busy a process's event loop is, and how many cores the server may use."""

import asyncio
import contextlib
import math
import selectors
import time
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from indexer.base.pool import core_count
from symserver.web.http.moving import Mover

# Of its time. Beyond this, requests mostly wait for each other.
_SATURATED = 0.8


class Load(NamedTuple):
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

    def measure(self, mover: Mover) -> Load:
        """The load since the last call."""
        now = time.monotonic()
        is_saturated = self._waited < (1 - _SATURATED) * (now - self._since)
        self._since, self._waited = now, 0.0
        return Load(is_saturated, mover.count_clients())


def run_metered(main: Callable[[LoadMeter], Coroutine[Any, Any, None]]) -> None:
    meter = LoadMeter()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(meter)) as runner:
        runner.run(main(meter))


def usable_cores(root: Path = Path("/")) -> int:
    """Those of the affinity mask, or fewer if a control group has a quota of processor time."""
    return min([core_count(), *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """In cores, for our control group and those above it. A container may see only the top one."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:
            top, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):  # version 1
            top, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            # No quota is written as "max" in version 2, and as -1 in version 1.
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((root / top / group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
