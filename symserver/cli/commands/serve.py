"""Serves the store: debuginfod downloads and /symbolize. Any PATHs are scanned at the start, every
rescan_interval, and on SIGUSR1."""

import argparse
import asyncio
import contextlib
import logging
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from indexer.base.errors import Error
from indexer.ingest.scanner import scan
from symserver.cli.commands import index
from symserver.cli.commands.gc import keep_collected
from symserver.cli.config import Settings
from symserver.cli.console import start_logging
from symserver.options import WebOptions
from symserver.symbolize.service import Service, ServiceOptions, open_service
from symserver.web.app import make_app
from symserver.web.http.connection import slow_lane
from symserver.web.http.fast_path import FastPath
from symserver.web.http.idle import IDLE_WATCH
from symserver.web.http.tls import ssl_context
from symserver.web.metrics.activity import ACTIVITY, Activity

# Debuginfod clients give up on a silent server after 90 seconds.
_FIRST_SCAN_PATIENCE = 60
# Each read of the bucket takes one, and so does each read of the cache.
_BUCKET_THREADS = 128

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    index.add_scan_arguments(parser)
    parser.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:8002")
    parser.add_argument(
        "--rescan-interval", metavar="TIME", help="the pause between scans (default: 5m; 0: once)"
    )
    parser.add_argument(
        "--upstream",
        action="append",
        dest="upstreams",
        metavar="URL",
        help="a debuginfod server to ask for what the store lacks; repeatable",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    start_logging(logging.INFO)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    # Each connection and each mapped table takes a descriptor, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run(_serve(settings))
    return 0


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for a body that breaks its framing. Its client has been told why."""
    theirs = (HttpProcessingError, web.RequestPayloadError)
    return not (record.exc_info and isinstance(record.exc_info[1], theirs))


async def _serve(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    stop, rescan = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            loop.add_signal_handler(number, stop.set)
    loop.add_signal_handler(signal.SIGUSR1, rescan.set)
    loop.add_signal_handler(signal.SIGUSR2, lambda: None)
    options = ServiceOptions(
        settings.data_directory,
        settings.budgets,
        settings.limits,
        settings.scan,
        settings.federation,
        settings.retention,
        settings.backends,
    )
    if settings.backends.blobs:
        loop.set_default_executor(ThreadPoolExecutor(_BUCKET_THREADS))
    async with open_service(options, create=True) as service:
        await service.pool.preload("indexer.tables.jobs")
        if settings.paths:
            service.finder.hold_misses(_FIRST_SCAN_PATIENCE)
        app = make_app(service, settings.web)
        activity = app[ACTIVITY]
        loop.add_signal_handler(signal.SIGUSR2, activity.note_groom)
        runner = web.AppRunner(app, shutdown_timeout=settings.shutdown_timeout / 2)
        await runner.setup()
        lane = FastPath(app, slow_lane(app, cast(web.Server, runner.server)))
        listener = None
        try:
            listener = await _listen(lane, *settings.listen, settings.web)
            async with asyncio.TaskGroup() as tasks:
                duties = [
                    tasks.create_task(_keep_indexed(service, settings, rescan, activity)),
                    tasks.create_task(keep_collected(service, settings)),
                    tasks.create_task(app[IDLE_WATCH].run()),
                    tasks.create_task(service.tokens.keep_fresh()),
                ]
                await stop.wait()
                log.info("stopping")
                for duty in duties:
                    duty.cancel()
        finally:
            if listener is not None:
                listener.close()
            lane.close()
            await runner.cleanup()


async def _listen(lane: FastPath, host: str, port: int, options: WebOptions) -> asyncio.Server:
    tls = ssl_context(options)
    patience = options.idle_timeout if tls else None
    try:
        listener = await asyncio.get_running_loop().create_server(
            lane,
            host or None,
            port,
            backlog=1024,
            ssl=tls,
            reuse_port=options.share_port,
            ssl_handshake_timeout=patience,
            ssl_shutdown_timeout=patience,
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Error(f"cannot listen on {host}:{port}: {cause}") from None
    except UnicodeError:
        raise Error(f"cannot listen on {host}:{port}: that is not a host name") from None
    for address, bound_port, *_ in (each.getsockname() for each in listener.sockets):
        shown = f"[{address}]" if ":" in address else address
        log.info("listening on %s://%s:%d", "https" if tls else "http", shown, bound_port)
    return listener


async def _keep_indexed(
    service: Service, settings: Settings, rescan: asyncio.Event, activity: Activity
) -> None:
    is_first = True
    while settings.paths:
        rescan.clear()
        try:
            async with activity.scanning(service.store.catalog.database):
                summary = await scan(
                    service.store, service.background, settings.paths, settings.scan
                )
                activity.note_summary(summary)
            for problem in index.new_problems(summary):
                log.warning("%s", problem)
            if is_first or summary.files_added:
                log.info("%s", index.describe(summary))
        except Error as error:
            log.error("the scan failed: %s", error)
        except Exception:  # a bug in a scan must not end the downloads
            log.exception("the scan failed")
        finally:
            service.finder.hold_misses(0)
        is_first = False
        await service.background.release_idle()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(rescan.wait(), settings.rescan_interval or None)
