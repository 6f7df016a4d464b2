"""Sends the jobs of many small builds to the workers in batches.

For such a build, the trip to a worker costs more than the job itself.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from indexer.base.errors import Error
from indexer.base.tasks import SharedTasks, for_each
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables.jobs import JobCall
from indexer.tables.running.runner import JobRunner

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_LARGEST_BATCH = 64


class _Waiting(NamedTuple):
    call: JobCall
    outcome: asyncio.Future[Any]

    def settle(self, outcome: object) -> None:
        if self.outcome.done():
            return
        if isinstance(outcome, Exception):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


class SmallJobs:
    """Has the `run` of a JobRunner. Each request has its own, so it queues behind no other.

    No job is held back to fill a batch. A batch is what has piled up while the workers were busy.
    """

    def __init__(self, runner: JobRunner, tasks: SharedTasks) -> None:
        self._runner = runner
        self._tasks = tasks
        self._queue: deque[_Waiting] = deque()
        self._senders = 0

    async def run(
        self,
        job: Callable[[Storage, Manifest, *Arguments], Result],
        manifest: Manifest,
        *arguments: *Arguments,
    ) -> Result:
        outcome: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(JobCall(job, manifest, arguments), outcome))
        if self._senders < self._runner.size:
            self._senders += 1
            self._tasks.start(self._send_all())
        return await outcome

    async def _send_all(self) -> None:
        taken: list[_Waiting] = []
        try:
            while self._queue:
                count = min(-(-len(self._queue) // self._runner.size), _LARGEST_BATCH)
                taken = [self._queue.popleft() for _ in range(count)]
                await self._send([each for each in taken if not each.outcome.cancelled()])
        except Exception as error:  # a bug must not leave the request waiting for ever
            while self._queue:
                taken.append(self._queue.popleft())
            for each in taken:
                each.settle(error)
        finally:
            self._senders -= 1

    async def _send(self, taken: list[_Waiting]) -> None:
        if len(taken) <= 1:
            await self._send_alone(taken)
            return
        suspects = await self._runner.suspects(each.call.manifest for each in taken)
        batch = [each for each in taken if each.call.manifest.revision not in suspects]
        alone = [each for each in taken if each.call.manifest.revision in suspects]
        try:
            outcomes = await self._runner.run_batch([each.call for each in batch])
        except Error:
            alone = taken  # which shows the build that is to blame
        else:
            for each, outcome in zip(batch, outcomes, strict=False):
                each.settle(outcome)
            self._queue.extendleft(reversed(batch[len(outcomes) :]))
        await self._send_alone(alone)

    async def _send_alone(self, waiting: list[_Waiting]) -> None:
        async def send(each: _Waiting) -> None:
            if each.outcome.cancelled():
                return
            job, manifest, arguments = each.call
            try:
                each.settle(await self._runner.run(job, manifest, *arguments))
            except Error as error:
                each.settle(error)

        await for_each(waiting, send, self._runner.size)
