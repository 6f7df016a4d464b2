"""Counts the distinct crashes in a log. A report's crash is its first stack."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from indexer.base.text import path_text, printable
from symserver.process.signature import DEEPEST_STACK, Signature, Signer, StackCall, aliases
from symserver.text.form import Form
from symserver.text.forms.perf import Perf
from symserver.text.frame_line import FrameLine
from symserver.text.named_frames import NamedFrame, NamedFrameReader, split_name
from symserver.text.reports import Stack
from symserver.wire.crashes.traces import CrashFrame, CrashGroup, TraceLine


@dataclass(slots=True)
class _Crash:
    stack: Stack
    input_line: int
    calls: list[StackCall] = field(default_factory=list)
    frames: list[CrashFrame] = field(default_factory=list)


class Grouper:
    """Is shown every line, and later the answers for those that hold frames, in the same order."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self._named_frames = NamedFrameReader(forms)
        self._signer = Signer()
        self._waiting = deque[FrameLine | NamedFrame]()
        self._latest: dict[Form, _Crash] = {}
        self._groups: dict[Signature, CrashGroup] = {}

    def read(self, input_line: int, text: str, frame_line: FrameLine | None) -> bool:
        """Says whether the line is a frame, which it may be although no form has read it."""
        if frame := frame_line or self._named_frames.read(input_line, text):
            self._waiting.append(frame)
        return frame is not None

    def add_answers(self, answers: Iterable[TraceLine]) -> None:
        remaining = iter(answers)
        while self._waiting:
            frame = self._waiting[0]
            if isinstance(frame, NamedFrame):
                self._add(frame, frame.stack, _named_calls(frame))
            elif answer := next(remaining, None):
                self._add(frame, frame.site.stack, _answered_calls(frame, answer))
            else:
                return
            self._waiting.popleft()

    def finish(self) -> list[CrashGroup]:
        """Gives the groups, commonest first."""
        while self._latest:
            self._count(self._latest.popitem()[1])
        groups = self._groups
        for alias, signature in aliases(groups).items():
            groups[signature] = _merged(groups[signature], groups.pop(alias))
        return sorted(groups.values(), key=lambda group: (-group.count, group.first_line))

    def _add(
        self,
        frame: FrameLine | NamedFrame,
        stack: Stack,
        calls: Iterable[tuple[StackCall, CrashFrame]],
    ) -> None:
        crash = self._latest.get(frame.form)
        # perf's text is one report, in which each sample counts by itself.
        is_next_sample = isinstance(frame.form, Perf) and crash and crash.stack is not stack
        if crash is None or crash.stack.report is not stack.report or is_next_sample:
            if crash:
                self._count(crash)
            crash = self._latest[frame.form] = _Crash(stack, frame.input_line)
        if crash.stack is stack and len(crash.calls) < DEEPEST_STACK:
            for call, shown in calls:
                crash.calls.append(call)
                crash.frames.append(shown)

    def _count(self, crash: _Crash) -> None:
        if not crash.calls:
            return
        signature = self._signer.sign(crash.calls)
        line = crash.input_line
        group = CrashGroup(str(signature), 1, line, line, crash.frames)
        known = self._groups.get(signature)
        self._groups[signature] = _merged(known, group) if known else group


def _merged(group: CrashGroup, other: CrashGroup) -> CrashGroup:
    return replace(
        group,
        count=group.count + other.count,
        first_line=min(group.first_line, other.first_line),
        last_line=max(group.last_line, other.last_line),
    )


def _named_calls(frame: NamedFrame) -> Iterator[tuple[StackCall, CrashFrame]]:
    name = frame.name
    function = name.function and path_text(name.function)
    shown = CrashFrame(
        function=function,
        file=name.file and path_text(name.file),
        line=name.line,
        address=None if frame.address is None else hex(frame.address),
    )
    yield StackCall(function, offset=frame.address or 0, file=name.file), shown


def _answered_calls(line: FrameLine, answer: TraceLine) -> Iterator[tuple[StackCall, CrashFrame]]:
    site = line.site
    if site.is_unreliable:
        return
    call = StackCall(
        function=split_name(path_text(site.function)).function if site.function else None,
        module=answer.module,
        offset=site.offset,
        build_id=answer.build_id,
        is_interrupted=site.is_return and not answer.return_address,
    )
    shown = CrashFrame(
        function=call.function,
        module=answer.module,
        build_id=answer.build_id,
        address=answer.address,
        reasons=answer.reasons,
    )
    if not answer.frames:
        yield call, shown
    for frame in answer.frames:
        function = frame.function or call.function
        yield (
            replace(call, function=function, linkage_name=frame.linkage_name, file=frame.file),
            replace(
                shown, function=function, file=frame.file, line=frame.line, inlined=frame.inlined
            ),
        )


def spell_groups(groups: Sequence[CrashGroup]) -> str:
    return "\n".join("".join(f"{printable(line)}\n" for line in _lines(each)) for each in groups)


def _lines(group: CrashGroup) -> Iterator[str]:
    if group.count == 1:
        yield f"1 crash, at line {group.first_line}"
    else:
        first, last = group.first_line, group.last_line
        yield f"{group.count} crashes, first at line {first}, last at line {last}"
    for text, repeats in itertools.groupby(map(_describe, group.frames)):
        times = len(list(repeats))
        yield f"    {text}" + (f" ({times} times)" if times > 1 else "")


def _describe(frame: CrashFrame) -> str:
    words = [frame.function or frame.address or "??"]
    if frame.file:
        words.append(f"at {frame.file}:{frame.line}" if frame.line else f"at {frame.file}")
    elif frame.module:
        words.append(f"in {frame.module}")
    if frame.inlined:
        words.append("(inlined)")
    return " ".join(words + [f"[{reason}]" for reason in frame.reasons])
