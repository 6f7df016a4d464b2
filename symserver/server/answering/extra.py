"""The program of an extra process, which runs as a worker's only job.

It has the same routes and middlewares as the main process. It gives a connection back, for the
main process to read the request again, as soon as it finds that it cannot answer by itself.
"""

import asyncio
import contextlib
import functools
import gc
import logging
import math
import os
import signal
import socket
from collections.abc import Coroutine
from typing import Any, NoReturn, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from indexer.base.errors import Error
from indexer.base.workers.worker import parent_channel
from symserver.server.answering.channel import Channel
from symserver.server.answering.load import LoadMeter, LoopLoad, run_metered
from symserver.server.answering.messages import (
    Balance,
    CatchUp,
    Drained,
    ErrorPipe,
    MakeRoom,
    ProcessReport,
    Signalled,
    Started,
    Stop,
)
from symserver.server.answering.relay import Relay
from symserver.server.answering.warm import NotWarmError, TallyKeeper, open_warm_service
from symserver.server.front import Front
from symserver.server.schedule import duties_of_each_process
from symserver.settings import Settings
from symserver.symbolize.service import Service
from symserver.web.app import make_app
from symserver.web.http.idle import IDLE_WATCH
from symserver.web.http.moving import (
    MOVER,
    MovableHandler,
    MovedConnection,
    is_for_any_process,
    uses_tls,
)
from symserver.web.http.skippable import skippable
from symserver.web.metrics.activity import ACTIVITY

_POLL_SECONDS = 0.01
# A worker collects garbage far less often, but here a cycle may hold a request's body.
_USUAL_GC_THRESHOLD = 700

log = logging.getLogger(__name__)


def answer_until_stopped(settings: Settings) -> NoReturn:
    gc.set_threshold(_USUAL_GC_THRESHOLD)
    try:
        run_metered(functools.partial(_answer, settings))
        os._exit(0)
    except (Error, OSError) as error:
        log.error("an extra process cannot answer: %s", error)
    except Exception:
        log.exception("an extra process has failed")
    os._exit(1)


async def _answer(settings: Settings, meter: LoadMeter) -> None:
    settings = settings.changed(otlp_endpoint=None, home_html=None, cache_size=None)
    async with open_warm_service(settings) as service:
        await _ExtraProcess(service, meter).run()


class _ExtraProcess:
    def __init__(self, service: Service, meter: LoadMeter) -> None:
        self._service = service
        self._meter = meter
        self._app = make_app(service)
        self._mover = self._app[MOVER]
        self._tally = TallyKeeper(service, self._app[ACTIVITY])
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._relays: set[Relay] = set()

        @skippable  # the fast path answers only what is warm
        @web.middleware
        async def answer_or_give_back(request: web.Request, handler: Handler) -> web.StreamResponse:
            connection = cast(MovableHandler, request.protocol)
            try:
                if self._may_be_warm(request, connection):
                    with self._tally.counting_if_warm():
                        return await handler(request)
            except* NotWarmError:
                pass
            await self._give_back(connection)
            raise asyncio.CancelledError  # after which aiohttp neither answers nor logs

        self._app.middlewares.insert(0, answer_or_give_back)

    async def run(self) -> None:
        self._front = await Front.open(self._app)
        self._channel = Channel(parent_channel(), self._on_message)
        self._mover.send, self._mover.most_kept = self._channel.send, math.inf
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            asyncio.get_running_loop().add_signal_handler(
                number, self._channel.send, Signalled(int(number))
            )
        for duty in duties_of_each_process(self._app):
            self._start(duty.repeat())
        self._report(LoopLoad(False, 0))
        self._channel.send(Started(os.getpid()))
        await self._stop.wait()
        await self._front.finish_requests(self._service.options.shutdown_timeout)
        self._report(LoopLoad(False, 0))
        self._channel.send(Drained())
        while self._channel.is_congested or any(each.has_more_to_send for each in self._relays):
            await asyncio.sleep(_POLL_SECONDS)
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _on_message(self, message: object, attached: socket.socket | None) -> None:
        match message:
            case MovedConnection() if attached is not None:
                self._front.adopt(message, attached)
            case Balance(fair_share):
                load = self._meter.measure(self._mover)
                self._mover.quota = load.surplus(fair_share)
                self._report(load)
            case CatchUp():
                self._start(self._catch_up())
            case MakeRoom(connections):
                self._front.listener.evict(connections)
            case ErrorPipe() if attached is not None:
                with attached:
                    os.dup2(attached.fileno(), 2)
            case Stop():
                self._mover.quota = 0
                self._stop.set()

    def _report(self, load: LoopLoad | None) -> None:
        self._channel.send(
            ProcessReport(self._tally.take(), self._front.listener.count_open(), load)
        )

    async def _catch_up(self) -> None:
        await self._service.store.catalog.database.catch_up()
        self._report(None)

    def _may_be_warm(self, request: web.Request, connection: MovableHandler) -> bool:
        if self._service.store.storage.blobs.is_remote and not request.path.endswith("symbolize"):
            return False  # two processes would each fetch the blob
        return is_for_any_process(connection.unanswered)

    async def _give_back(self, connection: MovableHandler) -> None:
        while (transport := connection.transport) is not None and not transport.is_closing():
            if not transport.get_write_buffer_size():  # the answer before this one must go first
                if uses_tls(transport):
                    with contextlib.suppress(OSError):  # there is no descriptor to spare
                        await self._relay(connection)
                        return
                elif connection.move(MovedConnection(bytes(connection.unanswered), True)):
                    return
            await asyncio.sleep(_POLL_SECONDS)

    async def _relay(self, connection: MovableHandler) -> None:
        ours, theirs = socket.socketpair()
        relay = Relay(self._forget)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: relay.main, ours)
        if connection.transport is None:
            theirs.close()
            return
        received = bytes(connection.unanswered)
        transport = connection.release(relay.client)
        # Only the main process knows whether the client is waiting for it.
        self._app[IDLE_WATCH].busy.add(transport)
        self._relays.add(relay)
        relay.begin(transport)
        address = transport.get_extra_info("peername")
        self._channel.send(MovedConnection(received, True, address), theirs)

    def _forget(self, relay: Relay) -> None:
        self._relays.discard(relay)
        self._app[IDLE_WATCH].busy.discard(relay.client.transport)
