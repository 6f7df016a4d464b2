"""Starts and ends a worker's process, which is a fork if possible and else a new interpreter."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from typing import Protocol

from indexer.base.workers.fork_server import FORK_SERVER, NUMBER

# multiprocessing is not used, because it would import the user's main script again.
_PROGRAM = "import sys; from indexer.base.workers.worker import main; main(*map(int, sys.argv[1:]))"


class WorkerProcess(Protocol):
    async def end(self, *, has_exited: bool) -> int:
        """Kills it and returns its exit status. `has_exited` says that its channel has ended."""


async def start_worker_process(
    channel: socket.socket, memory_limit: int, niceness: int
) -> WorkerProcess:
    if control := FORK_SERVER.request_worker(channel, memory_limit, niceness):
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(control).setblocking(False)
            if (pid := await _read_number(control)) is not None:
                on_failure.pop_all()
                return _Fork(pid, control)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", _PROGRAM),
        *map(str, (channel.fileno(), memory_limit, niceness)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        pass_fds=[channel.fileno()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        # In its own process group a worker does not get Ctrl-C, and the parent stops it. A new
        # session would do that too, but Linux shares out processor time by session, so `niceness`
        # would have no effect.
        process_group=0,
    )
    return _Interpreter(process)


class _Interpreter:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def end(self, *, has_exited: bool) -> int:
        if self._process.returncode is None:
            # Process.kill() is avoided because it may reap the child, and so lose its exit status.
            _kill(self._process.pid)
        return await self._process.wait()


class _Fork:
    def __init__(self, pid: int, control: socket.socket) -> None:
        self._pid = pid
        self._control = control

    async def end(self, *, has_exited: bool) -> int:
        with self._control:
            self._control.shutdown(socket.SHUT_WR)
            if (status := await _read_number(self._control)) is not None:
                return status
        # The fork server has died. So the id of a worker that has exited may be in use again.
        if not has_exited:
            _kill(self._pid)
        return -signal.SIGKILL


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


async def _read_number(control: socket.socket) -> int | None:
    """Returns None if the fork server has closed the socket instead."""
    data = await asyncio.get_running_loop().sock_recv(control, NUMBER.size)
    return NUMBER.unpack(data)[0] if data else None
