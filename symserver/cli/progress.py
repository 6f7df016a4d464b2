"""Progress bars on stderr, when that is a terminal."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from indexer.base.progress import Progress

if TYPE_CHECKING:
    import rich.progress


class _Bars(Progress):
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display
        self._stages: dict[str, tuple[rich.progress.TaskID, int]] = {}

    def add_work(self, stage: str, amount: int) -> None:
        if amount:
            task, total = self._stages.get(stage) or (self._display.add_task(stage), 0)
            self._stages[stage] = task, total + amount
            self._display.update(task, total=total + amount)

    def advance(self, stage: str, amount: int) -> None:
        if stage in self._stages:
            self._display.advance(self._stages[stage][0], amount)


@contextlib.contextmanager
def show_progress(wanted: bool = True, otherwise: Progress | None = None) -> Iterator[Progress]:
    """Yields `otherwise`, if it is given, where there are no bars."""
    if not wanted or not sys.stderr.isatty():
        yield otherwise or Progress()
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    terminal = console.Console(stderr=True)
    with progress.Progress(*columns, console=terminal, transient=True) as display:
        yield _Bars(display)
