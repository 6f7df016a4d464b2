"""A copy of the command, made before it has threads or a store, from which workers are forked.

A new interpreter spends a third of a second on imports, and a fork has them already. The command
cannot fork its workers itself, because they would inherit its threads' locks, its open files and
whatever memory it has come to hold.

For each worker the pool sends two sockets. One is the worker's channel. On the other, the control
socket, the fork server first writes the worker's process id. When the pool shuts its end, the fork
server kills the worker and writes the exit status. No worker is reaped before that, so its id
cannot have passed to another process.
"""

import atexit
import contextlib
import gc
import os
import resource
import selectors
import signal
import socket
import struct
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from indexer.base.workers import worker

NUMBER = struct.Struct("i")
_REQUEST = struct.Struct("Qi")  # the memory limit and the niceness
# A fork has the command's name, so `pkill symserver` reaches it too. Only the command is to react.
_COMMAND_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class ForkServer:
    """The command's end. Where it does not run, the pools start new interpreters instead."""

    def __init__(self) -> None:
        self._requests: socket.socket | None = None

    def start(self) -> None:
        """Does nothing once there are threads, whose locks a fork could never take."""
        if self._requests or threading.active_count() > 1 or not os.path.isdir("/proc/self/fd"):
            return
        # No fork then collects an inherited file object, whose descriptor it may have used again.
        gc.freeze()
        with contextlib.suppress(OSError):  # the pool reports it if no worker can start at all
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            # This is every worker's standard input. We hold its other end open until we exit.
            lifeline, _ = os.pipe()
            with theirs, open(lifeline, "rb"):
                if (pid := os.fork()) == 0:
                    _exit_after(lambda: _serve(theirs, lifeline))
            ours.setblocking(False)
            self._requests = ours
            atexit.register(_end, pid)

    def request_worker(
        self, channel: socket.socket, memory_limit: int, niceness: int
    ) -> socket.socket | None:
        """Returns the new worker's control socket, or None if there is no fork server to ask."""
        if self._requests is None:
            return None
        ours, theirs = socket.socketpair()
        with theirs:
            request = _REQUEST.pack(memory_limit, niceness)
            try:
                socket.send_fds(self._requests, [request], [channel.fileno(), theirs.fileno()])
            except OSError:
                ours.close()
                return None
        return ours


FORK_SERVER = ForkServer()


def _exit_after(function: Callable[[], None]) -> NoReturn:
    """A fork must never return into its parent's code, nor run its parent's exit handlers."""
    try:
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _end(pid: int) -> int:
    # Where SIGCHLD is ignored, the kernel reaps children at once and keeps no status.
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return -signal.SIGKILL


def _close_all_but(kept: int) -> None:
    """Standard input, output and error stay open too."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor != kept:
            with contextlib.suppress(OSError):  # the listing's own descriptor is closed already
                os.close(descriptor)


def _serve(requests: socket.socket, lifeline: int) -> None:
    for number in _COMMAND_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    os.dup2(lifeline, 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    _close_all_but(requests.fileno())
    selector = selectors.PollSelector()
    selector.register(requests, selectors.EVENT_READ)
    # When the command dies, all its sockets end at once, and its workers are killed like any other.
    while selector.get_map():
        for key, _ in selector.select():
            if key.fileobj is not requests:
                selector.unregister(key.fd)
                _tell(key.fd, _end(key.data))
                os.close(key.fd)
                continue
            request, descriptors, _, _ = socket.recv_fds(requests, _REQUEST.size, 2)
            if not request:
                selector.unregister(requests)
                continue
            # After a failure the pool finds the control socket closed, and starts an interpreter.
            with contextlib.suppress(OSError, ValueError):
                channel, control = descriptors
                pid = _fork_worker(channel, *_REQUEST.unpack(request))
                selector.register(descriptors.pop(), selectors.EVENT_READ, pid)
                _tell(control, pid)
            for descriptor in descriptors:
                os.close(descriptor)


def _tell(control: int, number: int) -> None:
    with contextlib.suppress(ConnectionError):  # the pool no longer wants to know
        os.write(control, NUMBER.pack(number))


def _fork_worker(channel: int, memory_limit: int, niceness: int) -> int:
    def work() -> None:
        _close_all_but(channel)
        # The kernel counts inherited memory against the limit, though it is not the worker's own.
        data_pages = int(Path("/proc/self/statm").read_text().split()[5])
        worker.main(channel, memory_limit + data_pages * resource.getpagesize(), niceness)

    if (pid := os.fork()) == 0:
        _exit_after(work)
    return pid
