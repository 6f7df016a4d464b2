"""Accepts only as many connections as the process has descriptors to serve.

Further clients wait in the kernel's backlog. They get no error, because a debugger would remember
one as a miss for ten minutes.
"""

import asyncio
import contextlib
import logging
import os
import resource
import socket
import struct
import time
from collections.abc import Callable
from typing import Protocol, cast

from indexer.base.errors import Error, os_cause
from symserver.settings import WebOptions
from symserver.symbolize.open_build import DESCRIPTOR_SHARE
from symserver.web.http.idle import QUIET_SECONDS, IdleWatch, reset_on_close
from symserver.web.http.tls import ssl_context

# Besides its socket, a connection may hold a blob, or an upload and the lock on its directory.
_PER_CONNECTION = 3
# Each of the three pools has that many workers, and each worker takes a socket and a pidfd.
_PER_WORKER = 6
_FOR_CATALOG_AND_THREADS = 32
_BACKLOG = 4096
_SECONDS_BETWEEN_COUNTS = 0.02
_SECONDS_BETWEEN_EVICTIONS = 1
# On a listening socket, tcpi_unacked in Linux's struct tcp_info counts the clients that wait.
_WAITING = struct.Struct("=24xI")

log = logging.getLogger(__name__)


class OtherProcesses(Protocol):
    """Their connections count towards the capacity, since each may come back to this process."""

    @property
    def open_connections(self) -> int: ...

    def take(self, connection: socket.socket) -> bool:
        """False if this process is to keep the connection, which it has just accepted."""

    def make_room(self, count: int) -> None: ...


class Listener:
    def __init__(
        self,
        protocol: Callable[[], asyncio.Protocol],
        idle_watch: IdleWatch,
        options: WebOptions,
        workers: int,
    ) -> None:
        self._protocol, self._idle_watch, self._options = protocol, idle_watch, options
        self._loop = asyncio.get_running_loop()
        self._tls = ssl_context(options)
        self._limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.capacity = _capacity(self._limit, workers)
        self.others: OtherProcesses | None = None
        self._sockets: list[socket.socket] = []
        # By descriptor. Closed ones stay until they are in the way, so closing costs nothing extra.
        self._accepted: dict[int, socket.socket] = {}
        self._opening: dict[asyncio.Task[None], tuple[socket.socket, float]] = {}
        self._pause: asyncio.Task[None] | None = None
        self._evicted_at = 0.0
        self._has_warned = False

    async def listen(self, host: str, port: int) -> None:
        try:
            # asyncio's server cannot stop accepting for a while, so it only binds the sockets.
            async with await self._loop.create_server(
                self._protocol,
                host or None,
                port,
                reuse_port=self._options.share_port,
                start_serving=False,
            ) as bound:
                self._sockets = [each.dup() for each in bound.sockets]
            for each in self._sockets:
                each.listen(_BACKLOG)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Error(f"cannot listen on {host}:{port}: {cause}") from None
        except UnicodeError:
            raise Error(f"cannot listen on {host}:{port}: that is not a host name") from None
        self._resume()
        for address, bound_port, *_ in (each.getsockname() for each in self._sockets):
            shown = f"[{address}]" if ":" in address else address
            log.info("listening on %s://%s:%d", "https" if self._tls else "http", shown, bound_port)

    def close(self) -> None:
        if self._pause is not None:
            self._pause.cancel()
        for each in self._sockets:
            self._loop.remove_reader(each)
            each.close()

    def _resume(self) -> None:
        for each in self._sockets:
            self._loop.add_reader(each, self._accept, each)

    def count_open(self) -> int:
        self._accepted = {n: each for n, each in self._accepted.items() if each.fileno() >= 0}
        return len(self._accepted)

    def _room(self) -> int:
        capacity = self.capacity - (self.others.open_connections if self.others else 0)
        taken = len(self._accepted)
        return max(capacity - (taken if taken < capacity else self.count_open()), 0)

    def _accept(self, listening: socket.socket) -> None:
        if not (room := self._room()):
            self._hold_back(f"{self.capacity} connections are open")
        for _ in range(min(room, _BACKLOG)):
            try:
                connection = listening.accept()[0]
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                self._hold_back(f"cannot accept a connection: {os_cause(error)}")
                return
            if self.others is None or not self.others.take(connection):
                self.open(connection)

    def open(
        self, connection: socket.socket, resumed: Callable[[], asyncio.Protocol] | None = None
    ) -> None:
        """`resumed` makes the protocol for a connection that is past its start, and has no TLS."""
        self._accepted[connection.fileno()] = connection
        task = self._loop.create_task(self._open(connection, resumed))
        self._opening[task] = connection, time.monotonic()

    async def _open(
        self, connection: socket.socket, resumed: Callable[[], asyncio.Protocol] | None
    ) -> None:
        tls = None if resumed else self._tls
        patience = self._options.idle_timeout if tls else None
        try:
            with contextlib.suppress(OSError):  # the client has gone, or does not speak TLS
                await self._loop.connect_accepted_socket(
                    resumed or self._protocol,
                    connection,
                    ssl=tls,
                    ssl_handshake_timeout=patience,
                    ssl_shutdown_timeout=patience,
                )
        finally:
            del self._opening[cast(asyncio.Task[None], asyncio.current_task())]

    def _hold_back(self, cause: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s, so new clients wait and idle ones are closed early. To serve more at once,"
                " raise the limit of %d open files (`ulimit -n`, or systemd's LimitNOFILE=)",
                cause,
                self._limit,
            )
        for each in self._sockets:
            self._loop.remove_reader(each)
        self._pause = self._loop.create_task(self._wait_for_room())

    async def _wait_for_room(self) -> None:
        while True:
            if time.monotonic() - self._evicted_at >= _SECONDS_BETWEEN_EVICTIONS:
                self._evicted_at = time.monotonic()
                self.evict(sum(map(_waiting_clients, self._sockets)))
            await asyncio.sleep(_SECONDS_BETWEEN_COUNTS)
            if self._room():
                return self._resume()

    def evict(self, count: int) -> None:
        """The idle watch does not see a connection until its TLS handshake is over."""
        for task, (connection, since) in self._opening.items():
            if count and time.monotonic() - since >= QUIET_SECONDS:
                reset_on_close(connection)
                count -= task.cancel()
        self._idle_watch.make_room(count)
        if self.others is not None:
            self.others.make_room(count)


def _capacity(limit: int, workers: int) -> int:
    in_use = len(os.listdir("/proc/self/fd")) if os.path.isdir("/proc/self/fd") else 0
    set_aside = limit // DESCRIPTOR_SHARE + workers * _PER_WORKER
    spare = limit - in_use - set_aside - _FOR_CATALOG_AND_THREADS
    # Workers start on demand, so under a limit too low for them all, some clients are still let in.
    return max(spare // _PER_CONNECTION, limit // 16)


def _waiting_clients(listening: socket.socket) -> int:
    info = listening.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _WAITING.size)
    return int(_WAITING.unpack(info)[0])
