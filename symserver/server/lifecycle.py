"""Starts the server, runs it until a signal comes, and stops it."""

import asyncio
import logging
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from indexer.tables.warm_up import read_empty_tables, warm_up_worker
from symserver.server.listener import Listener
from symserver.server.schedule import duties
from symserver.settings import Settings
from symserver.start_up import fork_workers_from_here
from symserver.stores import worker_count
from symserver.symbolize.service import open_service
from symserver.web.app import make_app
from symserver.web.http.fast_path import FastPath
from symserver.web.metrics.activity import ACTIVITY

# How long a miss waits for the first scan. Clients give up on a silent server after 90 seconds.
_FIRST_SCAN_PATIENCE = 60
# Each read of the bucket occupies a thread, and reads of the cache must not queue behind those.
_BUCKET_THREADS = 128

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
    # Each connection and each mapped table takes a descriptor, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    fork_workers_from_here(bool(settings.mirroring.repositories))
    asyncio.run(_serve(settings))


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drops aiohttp's traceback for a badly framed body. The client has been told its mistake."""
    client_errors = (HttpProcessingError, web.RequestPayloadError)
    return not (record.exc_info and isinstance(record.exc_info[1], client_errors))


async def _serve(settings: Settings) -> None:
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
        # aiohttp waits this long twice: for the handlers to end, and again once it cancels them.
        runner = web.AppRunner(app, shutdown_timeout=settings.shutdown_timeout / 2)
        await runner.setup()
        fast_path = FastPath(app, cast(web.Server, runner.server))
        listener = None
        try:
            listener = Listener(
                fast_path, fast_path.idle_watch, settings.web, worker_count(settings)
            )
            await listener.listen(*settings.listen)
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(duty.repeat()) for duty in duties(app, rescan)]
                await stop.wait()
                log.info("stopping")
                for task in tasks:
                    task.cancel()
        finally:
            if listener is not None:
                listener.close()
            fast_path.close()
            await runner.cleanup()
