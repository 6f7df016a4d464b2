"""Helpers for asyncio work that runs side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from typing import Any, TypeVar

Value = TypeVar("Value")


class SharedTasks:
    """Work that several callers may wait for, and that none of them owns.

    Each piece is a task of its own, so a caller that goes away does not cancel it for the others.
    Callers must wait through `asyncio.shield` or `asyncio.wait` to keep it that way. A task is
    forgotten when it ends, so work that has failed starts afresh for the next caller.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._by_key: dict[Hashable, asyncio.Task[Any]] = {}

    def running(self, key: Hashable) -> asyncio.Task[Any] | None:
        task = self._by_key.get(key)
        return None if task is None or task.done() else task

    def share(
        self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Value]]
    ) -> asyncio.Task[Value]:
        """Returns the task that is running under `key`, after starting `work` if there is none."""
        return self.running(key) or self.start(work(), key)

    def start(self, work: Coroutine[Any, Any, Value], *keys: Hashable) -> asyncio.Task[Value]:
        """Starts a task that `running` finds under each of `keys`."""

        def forget(task: asyncio.Task[Value]) -> None:
            self._tasks.remove(task)
            for key in keys:
                if self._by_key.get(key) is task:
                    del self._by_key[key]
            if not task.cancelled():
                task.exception()  # asyncio would log a failure that no caller stayed to see

        task = asyncio.create_task(work)
        self._tasks.add(task)
        self._by_key.update(dict.fromkeys(keys, task))
        task.add_done_callback(forget)
        return task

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
