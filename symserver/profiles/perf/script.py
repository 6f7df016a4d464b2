"""Counts the stacks in what `perf script` prints.

Lines are told apart by their shape alone, since pasting changes indentation and empty lines.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from indexer.base.errors import MalformedError
from symserver.process.identification import BuildFinder
from symserver.process.model import FIRST_KERNEL_ADDRESS, ProcessMapping
from symserver.process.perf import lines as perf_lines
from symserver.process.perf.lines import INLINED, PerfFrame, SampleHeader
from symserver.profiles.model import Profile, SampledStack
from symserver.profiles.perf.event_names import EventChoice
from symserver.profiles.perf.script_sites import ScriptSites, ScriptTask
from symserver.profiles.text_lines import LONGEST_LINE, as_name
from symserver.wire.provider import SymbolProvider

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_UNREAD = "?"  # replaces a line that is too long, so that it is counted as skipped
_PID_OF_MAPS = -2  # no process has it, since a copy of the maps does not say whose it is
_NOT_A_PROFILE = (
    "it is not perf.data, pprof, or perf script's text with addresses,"
    " nor a profile from OpenTelemetry, jemalloc or gperftools"
)


def read_perf_script(
    lines: Iterable[str],
    event: str | None,
    symbolizer: SymbolProvider,
    finder: BuildFinder,
    maps: Iterable[ProcessMapping] = (),
) -> Profile:
    """`maps` are those of a copy of /proc/PID/maps, for text that has no mappings of its own."""
    reader = _PerfScriptReader(event, maps)
    reader.read(lines)
    return reader.finish(symbolizer, finder)


def _parse_line(line: str) -> SampleHeader | PerfFrame | None:
    # The header is tried first, since a command such as `dd` is also a hex number.
    return perf_lines.parse_header(line) or perf_lines.parse_frame(line)


class _PerfScriptReader:
    def __init__(self, wanted: str | None, maps: Iterable[ProcessMapping]) -> None:
        self._profile = Profile(has_unchecked_names=True)
        self._events = EventChoice(wanted)
        self._has_samples = False
        self._sites = ScriptSites()
        for mapping in maps:
            self._sites.add_mapping(_PID_OF_MAPS, mapping)
        self._parse = functools.lru_cache(1 << 15)(_parse_line)

    def read(self, lines: Iterable[str]) -> None:
        header: SampleHeader | None = None
        frames: list[PerfFrame] = []
        skipped = first_skipped = stray = 0
        for number, line in enumerate(lines, 1):
            if len(line) >= LONGEST_LINE:
                line = _UNREAD
            line = (_COLOUR.sub("", line) if "\x1b" in line else line).strip().lstrip("\ufeff")
            if not line or line.startswith("#"):
                continue
            if "PERF_RECORD_" in line:
                self._count(header, frames)
                header = None
                self._sites.note_mapping(line)
                continue
            parsed = self._parse(line)
            if isinstance(parsed, SampleHeader):
                self._count(header, frames)
                header, frames = parsed, []
            elif parsed and header:
                frames.append(parsed)
            elif parsed and parsed.path:
                stray = stray or number
            elif not perf_lines.SOURCE_LINE.fullmatch(line):
                skipped, first_skipped = skipped + 1, first_skipped or number
                # It may be a header of another shape, whose frames are not this sample's.
                self._count(header, frames)
                header = None
            elif frames and line.endswith(f"({INLINED})"):  # -F +srcline moves the mark here
                frames[-1] = frames[-1]._replace(path=INLINED)
        self._count(header, frames)
        if stray:
            raise MalformedError(
                f"line {stray} is a frame without a sample's first line above it:"
                " use perf script's output whole, with its default fields"
            )
        if skipped:
            self._profile.notes.append(
                f"skipped lines that are not perf script's: {skipped}, first line {first_skipped}"
            )

    def finish(self, symbolizer: SymbolProvider, finder: BuildFinder) -> Profile:
        profile = self._profile
        profile.mapped = self._sites.mapped()
        if self._has_samples:
            self._events.describe(profile)
        numbers = []
        for site, is_return, _ in self._sites.settle(symbolizer, finder):
            numbers.append(profile.number(site))
            if is_return:
                profile.return_sites.add(numbers[-1])
                profile.caller_sites.add(numbers[-1])
        if not numbers:
            raise MalformedError(_NOT_A_PROFILE)
        if len(profile.sites) < len(numbers):
            self._renumber(numbers)
        return profile

    def _renumber(self, numbers: list[int]) -> None:
        """Joins the stacks that differed only in where their processes had loaded the files."""
        read, self._profile.stacks = self._profile.stacks, {}
        for stack, values in read.items():
            same = stack._replace(sites=tuple(numbers[site] for site in stack.sites))
            if (total := self._profile.stacks.setdefault(same, values)) is not values:
                total[:] = map(sum, zip(total, values, strict=True))

    def _count(self, header: SampleHeader | None, frames: list[PerfFrame]) -> None:
        if header is None:
            return
        only = None if frames else perf_lines.parse_frame(header.rest)
        if not (frames or header.has_time or (only and only.path)):
            return  # it was no header, but other text that happens to end in a number
        self._has_samples = True
        if not self._events.accepts(as_name(header.event)):
            return
        task = ScriptTask(header.pid, header.command)
        sites = [self._sites.number(task, (only,), False, "runtime")] if only else []
        convention, was_kernel = self._sites.convention(frames), None
        for calls in _by_address(frames):
            is_kernel = calls[-1].address >= FIRST_KERNEL_ADDRESS
            # perf steps return addresses back only in DWARF stacks, and the text does not show
            # which kind this is. No call is shorter than two bytes, so one more step is harmless.
            is_return = is_kernel == was_kernel and calls[-1].address > 0
            sites.append(self._sites.number(task, calls, is_return, convention))
            was_kernel = is_kernel
        self._profile.add_sample(SampledStack(as_name(header.command), tuple(sites)), header.period)


def _by_address(frames: list[PerfFrame]) -> Iterator[tuple[PerfFrame, ...]]:
    """Puts inlined calls together with their function. Recursion also repeats an address."""
    for _, group in groupby(frames, attrgetter("address")):
        run = tuple(group)
        if len(run) == 1:
            yield run
            continue
        ends = [end for end, frame in enumerate(run, 1) if frame.path != INLINED]
        if ends and ends[-1] < len(run):
            # perf prints the module on whichever frame has the symbol's name, and some versions
            # give that name to the inlined call. The frame with the module then stands for all.
            yield from ((run[end - 1],) for end in ends)
        else:
            yield from (run[a:b] for a, b in zip([0, *ends], ends or [len(run)], strict=False))
