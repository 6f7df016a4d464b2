"""Helpers for asyncio work that runs side by side."""

import asyncio
import contextlib
import contextvars
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from indexer.base.workers.requesters import REQUESTER, SharedWork

Value = TypeVar("Value")


class SharedTasks:
    """Work that several callers may wait for, and that none of them owns.

    Each piece is a task of its own, so a caller that goes away does not cancel it for the others.
    A task is forgotten when it ends, so work that has failed starts afresh for the next caller.

    Callers that use `result_of` or `waiting_for` are counted. When the last of them leaves, the
    task is cancelled, unless a worker has begun on it: stopping that job would cost a warm worker,
    and a client that times out and asks again would never get further. Work that should always
    outlive its callers is awaited through `asyncio.shield` or `asyncio.wait` alone.
    """

    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[Any], SharedWork] = {}
        self._waiters: Counter[asyncio.Task[Any]] = Counter()
        self._by_key: dict[Hashable, asyncio.Task[Any]] = {}

    def running(self, key: Hashable) -> asyncio.Task[Any] | None:
        task = self._by_key.get(key)
        return None if task is None or task.done() or task.cancelling() else task

    def share(
        self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Value]]
    ) -> asyncio.Task[Value]:
        """Returns the task that is running under `key`, after starting `work` if there is none."""
        return self.running(key) or self.start(work(), key)

    def start(self, work: Coroutine[Any, Any, Value], *keys: Hashable) -> asyncio.Task[Value]:
        """Starts a task that `running` finds under each of `keys`."""

        def forget(task: asyncio.Task[Value]) -> None:
            del self._tasks[task]
            for key in keys:
                if self._by_key.get(key) is task:
                    del self._by_key[key]
            if not task.cancelled():
                task.exception()  # asyncio would log a failure that no caller stayed to see

        shared, context = SharedWork(REQUESTER.get()), contextvars.copy_context()
        context.run(REQUESTER.set, shared)
        task = asyncio.create_task(work, context=context)
        self._tasks[task] = shared
        self._by_key.update(dict.fromkeys(keys, task))
        task.add_done_callback(forget)
        return task

    async def result_of(self, task: asyncio.Task[Value]) -> Value:
        with self.waiting_for([task]):
            return await asyncio.shield(task)

    @contextlib.contextmanager
    def waiting_for(self, tasks: Iterable[asyncio.Task[Any]]) -> Iterator[None]:
        """Counts the caller as a waiter, and lets the tasks' jobs use its turns at the workers.

        Enter it before the first `await` after getting the tasks, or they may be cancelled first.
        """
        unfinished = {task: self._tasks[task] for task in tasks if not task.done()}
        for task, shared in unfinished.items():
            self._waiters[task] += 1
            shared.add_sponsor(REQUESTER.get())
        try:
            yield
        finally:
            for task, shared in unfinished.items():
                self._waiters[task] -= 1
                if not self._waiters[task]:
                    del self._waiters[task]
                    if not shared.has_begun:
                        task.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def for_each(
    items: Sequence[Value], work: Callable[[Value], Awaitable[object]], at_once: int
) -> None:
    """Does `work` on every item, and on at most `at_once` of them at the same time."""
    waiting = iter(items)

    async def take_turns() -> None:
        for item in waiting:
            await work(item)

    if len(items) == 1:  # the usual case needs no task
        await take_turns()
        return
    async with asyncio.TaskGroup() as tasks:
        for _ in items[:at_once]:
            tasks.create_task(take_turns())
