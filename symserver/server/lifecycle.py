"""Starts the server, runs it until a signal comes, and stops it."""

import asyncio
import functools
import logging
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from indexer.tables.warm_up import read_empty_tables, warm_up_worker
from symserver.server.answering.load import LoadMeter, run_metered
from symserver.server.answering.team import SECONDS_BETWEEN_BALANCINGS, Team, announce_writes
from symserver.server.duty import Duty
from symserver.server.front import Front
from symserver.server.schedule import duties
from symserver.settings import Settings
from symserver.start_up import fork_workers_from_here
from symserver.symbolize.service import open_service
from symserver.web.app import make_app
from symserver.web.metrics.activity import ACTIVITY

# How long a miss waits for the first scan. Clients give up on a silent server after 90 seconds.
_FIRST_SCAN_PATIENCE = 60
# Each read of the bucket occupies a thread, and reads of the cache must not queue behind those.
_BUCKET_THREADS = 128

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    # Each connection and each mapped table takes a descriptor, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    fork_workers_from_here(bool(settings.mirroring.repositories))
    run_metered(functools.partial(_serve, settings))


async def _serve(settings: Settings, meter: LoadMeter) -> None:
    loop = asyncio.get_running_loop()
    stop, rescan = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it stays ignored
        loop.add_signal_handler(signal.SIGHUP, stop.set)
    loop.add_signal_handler(signal.SIGUSR1, rescan.set)
    loop.add_signal_handler(signal.SIGUSR2, lambda: None)  # it must not kill a starting server
    if settings.backends.blobs:
        loop.set_default_executor(ThreadPoolExecutor(_BUCKET_THREADS))
    async with open_service(settings, create=True) as service:
        read_empty_tables()
        await service.pool.start(warm_up_worker)
        if settings.paths:
            service.finder.hold_misses(_FIRST_SCAN_PATIENCE)
        app = make_app(service)
        loop.add_signal_handler(signal.SIGUSR2, app[ACTIVITY].note_groom)
        if service.store.catalog.database.is_shared:
            app.middlewares.append(announce_writes)
        front = await Front.open(app)
        team = Team(app, front, meter)
        scheduled = list(duties(app, rescan))
        if team.most_extras:
            scheduled.append(Duty("balancing", team.balance, SECONDS_BETWEEN_BALANCINGS))
        try:
            await front.listener.listen(*settings.listen)
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(duty.repeat()) for duty in scheduled]
                await stop.wait()
                log.info("stopping")
                for task in tasks:
                    task.cancel()
        finally:
            patience = settings.shutdown_timeout
            deadline = time.monotonic() + patience
            await front.finish_requests(patience, team.drain(patience))
            await team.close(deadline - time.monotonic())
