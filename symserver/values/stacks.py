"""Gives the frames of a process's unwound threads their variables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from indexer.arch.model import UnwindableArchitecture
from indexer.dwarf.variables.layouts import FrameLayout
from symserver.process.agreement import BUILD_GUESSED
from symserver.unwind import UnwoundStack
from symserver.values.frames import StackFrame, ThreadLocalBlock
from symserver.values.layouts import KnownLayouts
from symserver.values.memory import ProcessMemory
from symserver.values.variables import FrameVariable, read_variables
from symserver.wire.crashes.unwind import StackResult
from symserver.wire.crashes.values import FrameWithValues
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import Frame

# The middle of a deeper stack is nearly always a recursion, whose two ends tell its story.
_INNERMOST, _OUTERMOST = 256, 64
_MOST_FRAMES = 50_000
_SKIPPED = "too_large", "There are too many frames to read the variables of all."
_GUESSED = BUILD_GUESSED, "The build is only a guess, and another build's values would be garbage."
_UNPLACED = "no_load_address", "The dump does not show where the module's data was loaded."
_OTHER_FRAMES = "malformed", "The debug information has variables for other inlined calls."


class ThreadToRead(NamedTuple):
    results: list[StackResult]
    stack: UnwoundStack  # with its registers
    thread_locals: ThreadLocalBlock | None


_Position = tuple[int, int]  # of a thread, and of an address in its stack


def add_values(
    threads: Sequence[ThreadToRead],
    memory: ProcessMemory,
    provider: SymbolProvider,
    processor: UnwindableArchitecture,
) -> None:
    """Replaces the threads' results with ones whose frames have values, or say why not."""
    places: dict[_Position, tuple[str, int]] = {}
    for number, depth in _by_importance(threads)[:_MOST_FRAMES]:
        result, stack = threads[number].results[depth], threads[number].stack
        # The location that holds during a call may end at the address that the call returns to.
        place = memory.locate(stack.addresses[depth] - stack.is_return_address[depth])
        if place and result.frames and place[0] == result.build_id and not _is_guess(result):
            places[number, depth] = place
    layouts = KnownLayouts(provider, places.values())
    frames: dict[_Position, StackFrame] = {}
    for (number, depth), place in places.items():
        _, stack, thread_locals = threads[number]
        bias = stack.addresses[depth] - stack.is_return_address[depth] - place[1]
        frames[number, depth] = StackFrame(
            place[0],
            bias,
            processor,
            layouts.at[place],
            stack.registers[depth],
            memory,
            thread_locals,
        )
    for (number, depth), frame in frames.items():
        if caller := frames.get((number, depth + 1)):
            result = threads[number].results[depth + 1]
            frame.caller = caller if result.return_address and not result.guessed else None
    variables = {
        position: [
            [FrameVariable(variable, frame) for variable in inlined.variables]
            for inlined in frame.layout.frames
        ]
        for position, frame in frames.items()
    }
    listed = [each for groups in variables.values() for group in groups for each in group]
    read_variables(listed, layouts, memory)
    for number, (results, _, _) in enumerate(threads):
        unread: dict[int, tuple[StackResult, StackResult]] = {}
        for depth, result in enumerate(results):
            if read := frames.get((number, depth)):
                pairs = list(zip(read.layout.frames, variables[number, depth], strict=True))
                results[depth] = replace(result, frames=list(_with_values(result, pairs)))
            else:  # the frames of a recursion share one result, and can go on doing so
                if id(result) not in unread:
                    unread[id(result)] = result, _without_values(result, memory)
                results[depth] = unread[id(result)][1]


def _by_importance(threads: Sequence[ThreadToRead]) -> list[_Position]:
    """The thread that crashed comes first, and then the innermost frames of all the others."""
    positions = [
        (number, depth)
        for number, thread in enumerate(threads)
        for depths in [range(len(thread.results))]
        for depth in (*depths[:_INNERMOST], *depths[_INNERMOST:][-_OUTERMOST:])
    ]
    return sorted(positions, key=lambda position: (position[0] > 0, position[1]))


def _is_guess(result: StackResult) -> bool:
    return BUILD_GUESSED in result.reasons


def _without_values(result: StackResult, memory: ProcessMemory) -> StackResult:
    is_placed = memory.locate(int(result.address or "0", 16) - result.return_address)
    reason = _GUESSED if _is_guess(result) else _SKIPPED if is_placed else _UNPLACED
    return replace(result, frames=[FrameWithValues.of(f, None, *reason) for f in result.frames])


def _with_values(
    result: StackResult, found: list[tuple[FrameLayout, list[FrameVariable]]]
) -> Iterator[Frame]:
    if len(found) != len(result.frames):
        failed = next((layout for layout, _ in found if layout.reason), None)
        reason = (failed.reason, failed.hint) if failed else _OTHER_FRAMES
        yield from (FrameWithValues.of(frame, None, *reason) for frame in result.frames)
        return
    for frame, (layout, variables) in zip(result.frames, found, strict=True):
        values = [each.answer() for each in variables] if variables or not layout.reason else None
        yield FrameWithValues.of(frame, values, layout.reason, layout.hint)
