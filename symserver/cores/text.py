"""A backtrace as text, with frames numbered as gdb does: an inlined call counts as one."""

from collections.abc import Iterator
from itertools import groupby

from symserver.cores.value_text import arguments_text, variable_lines
from symserver.process.agreement import BUILD_GUESSED
from symserver.wire.crashes.unwind import Backtrace, StackResult, UnwoundThread
from symserver.wire.crashes.values import FrameWithValues
from symserver.wire.response import Frame

_REPEATS_SHOWN = 3
_WORTH_FOLDING = 10


def backtrace_lines(backtrace: Backtrace) -> Iterator[str]:
    if backtrace.pid is not None:
        yield f"Process {backtrace.pid}: {backtrace.command}"
    digits = 8 if backtrace.architecture == "i386" else 16
    for position, thread in enumerate(backtrace.threads):
        heading = f"Thread {thread.id}"
        if position == 0 and backtrace.signal:
            heading += f" received {backtrace.signal}"
            if backtrace.fault_address:
                heading += f" at address {backtrace.fault_address}"
        yield ""
        yield heading
        yield from _thread_lines(thread, digits)


def _thread_lines(thread: UnwoundThread, digits: int) -> Iterator[str]:
    number = 0
    for result, run in groupby(thread.results):
        descriptions = _descriptions(result)
        count = sum(1 for _ in run)
        shown = _REPEATS_SHOWN if count >= _WORTH_FOLDING else count
        for description, *variables in descriptions * shown:
            yield f"#{number:<3} 0x{int(result.address or '0', 16):0{digits}x} {description}"
            yield from (f"        {line}" for line in variables)
            number += 1
        if count > shown:
            yield f"     ... the same {count - shown} more times"
            number += (count - shown) * len(descriptions)
    if thread.stopped:
        yield f"stopped early: {thread.stopped}. {thread.hint}"


def _descriptions(result: StackResult) -> list[list[str]]:
    """For each frame, its own line and those of its variables."""
    if result.signal_frame:
        return [["<signal handler called>"]]
    descriptions = []
    for frame in result.frames or [Frame(inlined=False)]:
        text, variables = frame.function or "??", []
        if isinstance(frame, FrameWithValues):
            text, variables = text + arguments_text(frame), list(variable_lines(frame))
        if frame.file:
            text += f" at {frame.file}" + (f":{frame.line}" if frame.line else "")
        elif result.module:
            text += f" from {result.module}"
        text += " (inlined)" if frame.inlined else ""
        text += " (guessed)" if result.guessed else ""
        text += f" [{BUILD_GUESSED}]" if BUILD_GUESSED in result.reasons else ""
        descriptions.append([text, *variables])
    return descriptions
