"""The one way in which the server does something again and again."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from indexer.base.errors import Error

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duty:
    """Does `work` at the start, and again after each pause. Two runs never overlap."""

    name: str  # for the log, as in "the scan failed"
    work: Callable[[], Awaitable[object]]
    pause: float | None  # in seconds; with None, only `wake` starts another run
    wake: asyncio.Event = field(default_factory=asyncio.Event)  # set it to cut a pause short

    async def repeat(self) -> None:
        """Runs until it is cancelled."""
        while True:
            self.wake.clear()
            try:
                await self.work()
            except (Error, OSError) as error:
                log.error("%s failed: %s", self.name, error)
            except Exception:  # a bug in one duty must not stop the server from answering
                log.exception("%s failed", self.name)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.pause):
                    await self.wake.wait()
