"""Decides how many extra processes run, and which connections each of them gets."""

import asyncio
import contextlib
import itertools
import logging
import math
import socket
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from indexer.base.errors import os_cause
from indexer.base.processors import usable_cores
from indexer.base.workers.pool import describe_status
from symserver.server.answering.handle import ExtraHandle
from symserver.server.answering.load import LoadMeter, LoopLoad
from symserver.server.answering.messages import Balance, MakeRoom
from symserver.server.front import Front
from symserver.web.context import SERVICE
from symserver.web.http.moving import MOVER, MovedConnection
from symserver.web.http.skippable import skippable
from symserver.web.metrics.processes import PROCESS_TOTALS

SECONDS_BETWEEN_BALANCINGS = 0.1
# More processes start after this many balancings at which all were saturated.
_BALANCINGS_BEFORE_GROWTH = 3
# New connections are dealt out for this long after any process was saturated.
_SECONDS_OF_DEALING = 5
# After a death no process starts for a while, which doubles as long as they die while starting.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 60
_SECONDS_TO_CATCH_UP = 5
_SECONDS_TO_EXIT = 1

log = logging.getLogger(__name__)


class Team:
    def __init__(self, app: web.Application, front: Front, meter: LoadMeter) -> None:
        self._service = app[SERVICE]
        self._settings = self._service.options
        self._mover, self._totals = app[MOVER], app[PROCESS_TOTALS]
        self._front = front
        self._meter = meter
        self._is_fixed = bool(self._settings.processes)
        self.most_extras = (self._settings.processes or usable_cores()) - 1
        self._extras: dict[ExtraHandle, asyncio.Task[None]] = {}
        self._load = LoopLoad(False, 0)
        self._pressure = 0
        self._turns = itertools.count()
        self._deals_until = math.inf if self._is_fixed else 0.0
        self._pause, self._paused_until = _SHORTEST_PAUSE, 0.0
        if self.most_extras:
            self._mover.send = self._pass_on
            self._totals.collector = self._catch_up
            front.listener.others = self

    async def balance(self) -> None:
        """The server calls this every SECONDS_BETWEEN_BALANCINGS."""
        self._load = self._meter.measure(self._mover)
        takers, now = self._takers(), time.monotonic()
        loads = [self._load, *(each.load for each in takers)]
        clients = sum(load.clients for load in loads)
        fair_share = math.ceil(clients / len(loads))
        self._mover.quota = self._load.surplus(fair_share)
        if any(load.is_saturated for load in loads):
            self._deals_until = max(self._deals_until, now + _SECONDS_OF_DEALING)
        for extra in self._extras:
            if not extra.has_started or extra.is_stopping or extra.channel.is_congested:
                continue
            if not self._is_fixed and now - extra.used_at > self._settings.web.idle_timeout:
                log.info("extra process %d is no longer needed", extra.number)
                extra.stop()
            else:
                extra.channel.send(Balance(fair_share if extra in takers else extra.connections))
        # A process can only help if there is a client for it, and the others are all at work.
        is_short = clients > len(loads) > len(self._extras) and all(x.is_saturated for x in loads)
        self._pressure = min(max(self._pressure + (1 if is_short else -1), 0), 10)
        if now < self._paused_until:
            return
        if self._is_fixed:
            self._grow(self.most_extras)
        elif is_short and self._pressure >= _BALANCINGS_BEFORE_GROWTH:
            self._pressure = 0
            self._grow(min(len(loads), clients - len(loads)))

    @property
    def open_connections(self) -> int:
        return sum(extra.connections for extra in self._extras)

    def take(self, connection: socket.socket) -> bool:
        """Deals out a connection that was just accepted. False if this process is to keep it."""
        if not self._extras or time.monotonic() > self._deals_until:
            return False
        takers = [each for each in self._takers() if not each.channel.is_congested]
        # All that is dealt out may be given back, and must then find descriptors here.
        dealt = sum(extra.connections + extra.given for extra in self._extras)
        if not takers or dealt >= self._front.listener.capacity:
            return False
        turn = next(self._turns) % (len(takers) + (not self._load.is_saturated))
        if turn < len(takers):
            takers[turn].give(MovedConnection(), connection)
        return turn < len(takers)

    def make_room(self, count: int) -> None:
        for extra in self._extras:
            if count and extra.connections:
                extra.channel.send(MakeRoom(count))

    async def drain(self, seconds: float) -> None:
        """Returns once the extra processes have finished or given back all their requests."""
        self._mover.quota = 0
        for extra in self._extras:
            extra.stop()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for extra in list(self._extras):
                    await extra.drained.wait()

    async def close(self, seconds: float) -> None:
        """Kills those that have not exited within `seconds`, or within a moment if that is more."""
        if self._extras:
            await asyncio.wait(self._extras.values(), timeout=max(seconds, _SECONDS_TO_EXIT))
        for extra in self._extras:
            extra.kill()
        await asyncio.gather(*self._extras.values())

    def _takers(self) -> list[ExtraHandle]:
        # Only this process knows when the first scan ends, and misses wait for that.
        if self._service.finder.holds_misses:
            return []
        return [each for each in self._extras if each.is_available]

    def _pass_on(self, moved: MovedConnection, connection: socket.socket) -> None:
        taker = min(self._takers(), key=lambda each: each.load.clients, default=None)
        if taker is None:
            self._front.adopt(moved._replace(is_given_back=True), connection)
        else:
            taker.load = taker.load._replace(clients=taker.load.clients + 1)
            taker.give(moved, connection)

    async def _catch_up(self) -> None:
        reports = [extra.catch_up() for extra in self._extras if extra.has_started]
        with contextlib.suppress(TimeoutError):  # one that hangs must not hold up /metrics
            async with asyncio.timeout(_SECONDS_TO_CATCH_UP):
                for report in reports:
                    await report.wait()

    def _grow(self, count: int) -> None:
        unused = set(range(1, self.most_extras + 1)) - {each.number for each in self._extras}
        for number in sorted(unused)[:count]:
            extra = ExtraHandle(number, self._totals, self._front.adopt)
            self._extras[extra] = asyncio.create_task(self._supervise(extra))

    async def _supervise(self, extra: ExtraHandle) -> None:
        try:
            status = await extra.run(self._settings)
            if extra.is_stopping and not status:
                return
            log.warning(
                "extra process %d died (%s), and about %d connections were lost with it",
                *(extra.number, describe_status(status), extra.connections + extra.given),
            )
        except OSError as error:
            log.warning("cannot start an extra process: %s", os_cause(error))
        finally:
            del self._extras[extra]
        self._pause = _SHORTEST_PAUSE if extra.has_started else min(2 * self._pause, _LONGEST_PAUSE)
        self._paused_until = time.monotonic() + self._pause


@skippable  # it lets every GET pass
@web.middleware
async def announce_writes(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A process hears of changes to a shared catalog only a moment later. So an upload or a
    deletion is not acknowledged until all the processes of this server have heard of it."""
    response = await handler(request)
    if request.method in ("PUT", "DELETE"):
        await request.app[PROCESS_TOTALS].collect()
    return response
