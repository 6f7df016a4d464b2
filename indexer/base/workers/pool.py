"""Supervised worker processes. When a worker dies or runs out of time, only its own job fails."""

import asyncio
import contextlib
import math
import pickle
import signal
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar, TypeVarTuple

from indexer.base.errors import Error, JobTimeoutError, WorkerError, WorkerLostError
from indexer.base.workers.turns import SPARE_SIZES, Turns
from indexer.base.workers.worker import HEADER_SIZE
from indexer.base.workers.worker_process import WorkerProcess, start_worker_process

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_STOPPED = "the workers have been stopped"


class _Worker:
    def __init__(
        self, process: WorkerProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process = process
        self._reader = reader
        self._writer = writer
        self._stopping: asyncio.Task[int] | None = None

    @classmethod
    async def start(cls, memory_limit: int, niceness: int) -> Self:
        ours, theirs = socket.socketpair()
        try:
            process = await start_worker_process(theirs, memory_limit, niceness)
            return cls(process, *await asyncio.open_connection(sock=ours, limit=1 << 22))
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()

    @property
    def has_exited(self) -> bool:
        return self._reader.at_eof()

    async def call(
        self,
        job: object,
        on_progress: Callable[[int], None] | None,
        on_question: Callable[[Any], Awaitable[object]] | None,
    ) -> tuple[str, Any]:
        self._send(job)
        while True:
            size = int.from_bytes(await self._reader.readexactly(HEADER_SIZE), "little")
            kind, value = pickle.loads(await self._reader.readexactly(size))
            if kind == "question" and on_question is not None:
                try:
                    self._send(("result", await on_question(value)))
                except Error as error:
                    self._send(("error", error))
            elif kind != "progress":
                return kind, value
            elif on_progress is not None:
                on_progress(value)

    def _send(self, message: object) -> None:
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._writer.write(len(payload).to_bytes(HEADER_SIZE, "little") + payload)

    async def stop(self) -> int:
        """Returns the exit status. Both a job and the closing of its pool may call this."""
        if self._stopping is None:
            self._stopping = asyncio.create_task(self._process.end(has_exited=self.has_exited))
            self._writer.close()
        return await asyncio.shield(self._stopping)


class WorkerPool:
    """Runs module-level functions in up to `size` processes, started as they are needed.

    While all of those are busy, a few spare ones may run other requesters' smaller jobs.
    """

    def __init__(self, size: int, memory_limit: int, niceness: int = 0) -> None:
        self.size = size
        self._memory_limit = memory_limit
        self._niceness = niceness
        self._turns = Turns(size)
        self._workers: set[_Worker] = set()
        # By lane, so that a spare worker never grows to the size that a large job leaves behind.
        self._idle: dict[float, list[_Worker]] = defaultdict(list)
        self._is_closed = False

    async def run(
        self,
        function: Callable[[*Arguments], Result],
        *arguments: *Arguments,
        timeout: float,
        setting: str = "decode_timeout",
        input_size: float = math.inf,
        during_turn: contextlib.AbstractAsyncContextManager[None] | None = None,
        on_progress: Callable[[int], None] | None = None,
        on_question: Callable[[Any], Awaitable[object]] | None = None,
    ) -> Result:
        """Calls the function in a worker, and returns its result or raises its Error.

        `timeout` does not count the wait for a free worker. `setting` is the name of the setting
        that it came from, for the error message. A job may use a spare worker only if it gives its
        `input_size`, in bytes. `during_turn` is entered when the wait is over, and left before the
        next job gets the worker. Cancelling a job that has begun kills its worker.
        """
        async with self._turns.take(input_size) as lane, during_turn or contextlib.nullcontext():
            worker = await self._acquire(lane)
            try:
                async with asyncio.timeout(timeout):
                    kind, value = await worker.call((function, arguments), on_progress, on_question)
            except TimeoutError:
                await self._retire(worker)
                message = f"not finished after {timeout:g} seconds ({setting})"
                raise JobTimeoutError(message) from None
            except (asyncio.IncompleteReadError, ConnectionError):
                status = await self._retire(worker)
                if self._is_closed:
                    raise WorkerError(_STOPPED) from None
                message = f"the worker process died ({describe_status(status)})"
                raise WorkerLostError(message) from None
            except BaseException:
                await self._retire(worker)
                raise
            self._idle[lane].append(worker)
        if kind == "error":
            raise value
        result: Result = value
        return result

    async def start(self, warm_up: Callable[[], None]) -> None:
        """Starts every worker and calls `warm_up` there, so that no request waits for that."""
        await asyncio.gather(*(self.run(warm_up, timeout=60) for _ in range(self.size)))

    async def release_idle(self) -> None:
        """Gives the memory of idle workers back. New ones start when they are needed."""
        idle = [worker for lane in self._idle.values() for worker in lane]
        self._idle.clear()
        await asyncio.gather(*map(self._retire, idle))

    async def close(self) -> None:
        self._is_closed = True
        self._idle.clear()
        await asyncio.gather(*map(self._retire, list(self._workers)))

    async def _acquire(self, lane: float) -> _Worker:
        while idle := self._idle[lane]:
            worker = idle.pop()  # the most recent one has the warmest caches
            if not worker.has_exited:
                return worker
            await self._retire(worker)
        if self._is_closed:  # a job that was queued at close() must not start a new worker
            raise WorkerError(_STOPPED)
        # The worker for the smallest jobs must get the processor ahead of those that it is to pass.
        niceness = self._niceness // 2 if lane == SPARE_SIZES[0] else self._niceness
        try:
            worker = await _Worker.start(self._memory_limit, niceness)
        except OSError as error:
            raise WorkerError(f"cannot start a worker process: {error.strerror}") from error
        self._workers.add(worker)
        return worker

    async def _retire(self, worker: _Worker) -> int:
        status = await worker.stop()
        self._workers.discard(worker)
        return status


def describe_status(status: int) -> str:
    return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"
