"""The main process's end of one extra process."""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable

from indexer.base.workers.worker_process import start_worker_process
from symserver.server.answering.channel import Channel
from symserver.server.answering.load import LoopLoad
from symserver.server.answering.messages import (
    CatchUp,
    Drained,
    ErrorPipe,
    ProcessReport,
    Signalled,
    Started,
    Stop,
)
from symserver.settings import Settings
from symserver.web.http.moving import MovedConnection
from symserver.web.metrics.processes import ProcessTotals

_NO_MEMORY_LIMIT = 1 << 60
# A process that has not reported for this long gets no more connections until it does.
_SECONDS_OF_TRUST = 1

log = logging.getLogger(__name__)


class ExtraHandle:
    def __init__(
        self,
        number: int,
        totals: ProcessTotals,
        adopt: Callable[[MovedConnection, socket.socket], None],
    ) -> None:
        self.number = number
        self.load = LoopLoad(False, 0)
        self.connections = 0  # as it last reported
        self.given = 0  # the connections that it has been given since
        self.used_at = time.monotonic()
        self.has_started = False
        self.is_stopping = False
        self.drained = asyncio.Event()
        self._totals = totals
        self._adopt = adopt
        self._reported_at = 0.0
        self._is_killed = False
        self._catching_up: deque[asyncio.Event] = deque()
        self._unfinished_line = b""
        ours, self._theirs = socket.socketpair()
        self.channel = Channel(ours, self._on_message)

    @property
    def is_available(self) -> bool:
        is_responsive = time.monotonic() - self._reported_at < _SECONDS_OF_TRUST
        return self.has_started and is_responsive and not self.is_stopping

    async def run(self, settings: Settings) -> int:
        """Starts the process, and returns its exit status."""
        from symserver.server.answering.extra import answer_until_stopped

        loop = asyncio.get_running_loop()
        try:
            with self._theirs:
                self.channel.send((answer_until_stopped, (settings,)))
                errors, their_errors = socket.socketpair()
                self.channel.send(ErrorPipe(), their_errors)
                process = await start_worker_process(self._theirs, _NO_MEMORY_LIMIT, 0)
            with errors:
                errors.setblocking(False)
                loop.add_reader(errors, self._copy_lines, errors)
                await self.channel.closed.wait()
                status = await process.end(has_exited=not self._is_killed)
                while self._copy_lines(errors):
                    pass
                loop.remove_reader(errors)
            return status
        finally:
            self.channel.close()
            self._totals.note_end(self.number)
            for event in (self.drained, *self._catching_up):
                event.set()

    def give(self, moved: MovedConnection, connection: socket.socket) -> None:
        self.given += 1
        self.used_at = time.monotonic()
        self.channel.send(moved, connection)

    def catch_up(self) -> asyncio.Event:
        """The event is set once the process has reported, or has ended."""
        self._catching_up.append(done := asyncio.Event())
        self.channel.send(CatchUp())
        return done

    def stop(self) -> None:
        self.is_stopping = True
        self.channel.send(Stop())

    def kill(self) -> None:
        self._is_killed = True
        self.channel.close()

    def _on_message(self, message: object, attached: socket.socket | None) -> None:
        match message:
            case MovedConnection():
                if attached is not None:
                    self._adopt(message, attached)
            case ProcessReport(tally, connections, load):
                self._totals.add(self.number, tally)
                self._reported_at = time.monotonic()
                self.connections, self.given = connections, 0
                if connections:
                    self.used_at = self._reported_at
                if load is None:
                    self._catching_up.popleft().set()
                else:
                    self.load = load
            case Started(pid):
                self.has_started, self.used_at = True, time.monotonic()
                log.info("extra process %d answers too, with process id %d", self.number, pid)
            case Signalled(number):
                signal.raise_signal(number)
            case Drained():
                self.drained.set()
            case _:  # the worker says that it could not begin the job
                asyncio.get_running_loop().call_soon(self.kill)

    def _copy_lines(self, errors: socket.socket) -> bool:
        """Only this process writes to the real stderr, since the kernel may mix the long lines of
        several writers. Returns whether there was anything to read."""
        try:
            data = errors.recv(1 << 16)
        except OSError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(errors)
        lines, newline, self._unfinished_line = (self._unfinished_line + data).rpartition(b"\n")
        with contextlib.suppress(OSError):  # a full disk must not stop the answers
            sys.stderr.write((lines + newline).decode(errors="replace"))
        return bool(data)
