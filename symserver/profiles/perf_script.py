"""Counts the stacks in what `perf script` prints.

Lines are told apart by their shape alone, since pasting changes indentation and empty lines.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.tables.demangle import Namer
from symserver.profiles import model
from symserver.profiles.mappings import ProcessMapping, file_binary, kernel_mapping, user_mapping
from symserver.profiles.model import KERNEL, Binary, Line, Profile, ProfileSite, SampledStack
from symserver.profiles.text_lines import LONGEST_LINE, as_name, as_path

_TASK = r"(?P<command>.{1,64}?)(?<!\s)\s++(?P<pid>-?\d{1,10})(?:/-?\d++)?(?:\s++\[-?\d++\])?"
_PERIOD, _EVENT = r"(?:\s+(?P<period>\d{1,19})(?!\S))?", r"(?:\s+(?P<event>[^\s\d]\S*):(?!\S))"
_HEADERS = (
    re.compile(rf"{_TASK}(?:\s+[A-Za-z]+)?\s+\d+[.,]\d+:{_PERIOD}{_EVENT}?(?P<rest>.*)"),
    re.compile(rf"{_TASK}{_PERIOD}{_EVENT}(?P<rest>.*)"),
    re.compile(rf"{_TASK}{_PERIOD}(?P<event>)(?P<rest>)"),
)
_HEX = r"(?:0[xX])?([0-9a-fA-F]{1,16})"
_ADDRESS = re.compile(rf"{_HEX}(?!\S)")
_MODULE = re.compile(r"(?<=\s)\((?:[/\[]|(?:inlined|[\w.-]+\.ko|vmlinux)\)$)")  # its start
_OFFSET = re.compile(r"\+0[xX]([0-9a-fA-F]{1,16})$")
_MMAP = re.compile(
    rf"PERF_RECORD_MMAP2? (-?\d{{1,10}})/-?\d+: \[{_HEX}\({_HEX}\) @ {_HEX}"
    r"(?: <((?:[0-9a-fA-F]{2}){0,128})>)?[^\[\]]*+\]: (\S+) (.+)"
)
_SOURCE_LINE = re.compile(r"\S*(?::\d+|\[[0-9a-fA-F]+\])(?: \(inlined\))?")  # of -F +srcline
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_KERNEL_SPACE = 1 << 63
_UNREAD = "?"  # stands for a line that is too long, and has no shape that is known
_NAMELESS = Binary("opaque", "[unknown]", problem="the text names no module: add dso to -F.")


class _Frame(NamedTuple):
    address: int
    name: Line | None
    offset: int | None
    path: str | None


class _Header(NamedTuple):
    command: str
    pid: int
    period: int
    event: str
    rest: str
    has_time: bool


def read_perf_script(lines: Iterable[str], event: str | None) -> Profile:
    return _Reader(event).read(lines)


def _parse_header(line: str) -> _Header | None:
    for pattern in _HEADERS:
        if match := pattern.fullmatch(line):
            command, period = as_name(match["command"]), int(match["period"] or 1)
            event = as_name(match["event"] or "")
            pid, rest = int(match["pid"]), match["rest"].strip()
            return _Header(command, pid, period, event, rest, pattern is _HEADERS[0])
    return None


class _Reader:
    def __init__(self, wanted: str | None) -> None:
        self._wanted = wanted
        self._profile = Profile()
        self._namer = Namer()
        self._events: dict[str, None] = {}
        self._shown: str | None = None
        self._mappings = defaultdict[tuple[str, int], list[ProcessMapping]](list)  # by path and pid
        self._of_any_process = defaultdict[str, set[ProcessMapping]](set)
        self._binaries = defaultdict[str, set[Binary]](set)
        self._parse = functools.lru_cache(1 << 15)(self._parse_line)
        self._site = functools.lru_cache(1 << 15)(self._find_site)

    def read(self, lines: Iterable[str]) -> Profile:
        header: _Header | None = None
        frames: list[_Frame] = []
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
                self._note_mapping(line)
                continue
            parsed = self._parse(line)
            if isinstance(parsed, _Header):
                self._count(header, frames)
                header, frames = parsed, []
            elif parsed and header:
                frames.append(parsed)
            elif parsed and parsed.path:
                stray = stray or number
            elif not _SOURCE_LINE.fullmatch(line):
                skipped, first_skipped = skipped + 1, first_skipped or number
                # It may be a header of another shape, whose frames are not this sample's.
                self._count(header, frames)
                header = None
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
        return self._finish()

    def _finish(self) -> Profile:
        if self._wanted and self._events and self._shown is None:
            raise model.no_such_event(self._wanted, list(self._events))
        if self._shown is None or not self._profile.sites:
            raise MalformedError("it is not perf.data, pprof, or perf script's text with addresses")
        self._profile.measures = model.perf_measures(self._shown)
        wanted = self._wanted
        matching = [name for name in self._events if not wanted or model.is_event(name, wanted)]
        self._profile.notes += model.other_events_note(self._shown, matching)
        return self._profile

    def _parse_line(self, line: str) -> _Header | _Frame | None:
        # In this order, since a command such as `dd` is also a hex number.
        return _parse_header(line) or self._parse_frame(line)

    def _parse_frame(self, text: str) -> _Frame | None:
        if not (address := _ADDRESS.match(text)):
            return None
        symbol, path = text[address.end() :], None
        if symbol.endswith(")") and (module := _MODULE.search(symbol)):
            symbol, path = symbol[: module.start()], symbol[module.start() + 1 : -1]
        symbol, offset = symbol.strip() or "[unknown]", None
        if suffix := _OFFSET.search(symbol):
            symbol, offset = symbol[: suffix.start()], int(suffix[1], 16)
        name = None if symbol == "[unknown]" else Line(as_name(symbol))
        if name and model.pid_of_jit_map(path or "") is None:  # a JIT's names are no symbols
            name = Line(*self._namer.from_symbol(name.function))
        return _Frame(int(address[1], 16), name, offset, path and as_path(path))

    def _note_mapping(self, line: str) -> None:
        if not (match := _MMAP.search(line)):
            return
        pid, build_id, path = int(match[1]), (match[5] or "").lower() or None, as_path(match[7])
        start, size, offset = (int(match[group], 16) for group in (2, 3, 4))
        if pid == -1:
            mapping = kernel_mapping(start, size, offset, path, build_id)
        elif "x" in match[6]:
            mapping = user_mapping(pid, start, size, offset, path, build_id)
        else:
            return
        path = KERNEL if pid == -1 else path
        self._mappings[path, pid].append(mapping)
        self._of_any_process[path].add(mapping)
        self._binaries[path].add(mapping.binary)
        self._site.cache_clear()

    def _count(self, header: _Header | None, frames: list[_Frame]) -> None:
        if header is None:
            return
        only = None if frames else self._parse_frame(header.rest)
        if not (frames or header.has_time or (only and only.path)):
            return  # other words that happen to end in a number
        self._events[header.event] = None
        if self._shown is None and (not self._wanted or model.is_event(header.event, self._wanted)):
            self._shown = header.event
        if header.event != self._shown:
            return
        sites = self._chain(header.pid, frames)
        if only:
            sites = [self._site(header.pid, (only,), 0, True)]
        self._profile.add_sample(SampledStack(header.command, tuple(sites)), header.period)

    def _chain(self, pid: int, frames: list[_Frame]) -> list[int]:
        sites: list[int] = []
        first, was_kernel = 0, None
        for end, frame in enumerate(frames, 1):
            if (
                frame.path == "inlined"
                and end < len(frames)
                and frames[end].address == frame.address
            ):
                continue
            is_kernel = frame.address >= _KERNEL_SPACE
            # The text does not show whether perf has stepped back, as it does for DWARF stacks.
            # No call is shorter than two bytes, so both ways this is inside the call.
            step = int(is_kernel == was_kernel and frame.address > 0)
            sites.append(self._site(pid, tuple(frames[first:end]), step, False))
            first, was_kernel = end, is_kernel
        return sites

    def _find_site(self, pid: int, frames: tuple[_Frame, ...], step: int, is_run_time: bool) -> int:
        """In a stack, perf prints file offsets. For a sample without one, the run-time address."""
        outer = frames[-1]
        site = self._place(pid, outer.path, outer.address - step, is_run_time)
        stated = tuple(frame.name for frame in frames if frame.name)
        offset = None if outer.offset is None else outer.offset - step
        return self._profile.number(site._replace(stated=stated, stated_offset=offset))

    def _place(self, pid: int, path: str | None, address: int, is_run_time: bool) -> ProfileSite:
        if address >= _KERNEL_SPACE and path != "[vsyscall]":
            for mapping in reversed(self._mappings[KERNEL, -1]):
                if mapping.start <= address < mapping.end:
                    return mapping.site(address)
            return ProfileSite(
                Binary("kernel", KERNEL) if path == KERNEL else model.UNMAPPED_KERNEL, address
            )
        if path is None or path == "inlined":
            return ProfileSite(_NAMELESS, address)
        if path == "[unknown]":
            return ProfileSite(model.UNMAPPED, address)
        if (jit_pid := model.pid_of_jit_map(path)) is not None:
            return ProfileSite(model.jit_binary(jit_pid), address)
        sites = self._candidates(pid, path, address, is_run_time)
        if len(sites) > 1:
            problem = "the text does not show which mapping of this path is meant: use perf.data."
            return ProfileSite(Binary("opaque", path, problem=problem), address)
        if sites:
            return sites.pop()
        binary = file_binary(path, None)
        if is_run_time and binary.kind == "file":
            binary = binary._replace(kind="unplaced")
        return ProfileSite(binary, address)

    def _candidates(self, pid: int, path: str, address: int, is_run_time: bool) -> set[ProfileSite]:
        """A thread or a forked child has another number than the one that made the mapping."""
        for own in reversed(self._mappings.get((path, pid), ())):
            if not is_run_time:
                return {ProfileSite(own.binary, address)}
            if own.start <= address < own.end:
                return {own.site(address)}
        if not is_run_time:  # two are enough to show that it is ambiguous
            return {ProfileSite(binary, address) for binary in islice(self._binaries[path], 2)}
        others = self._of_any_process[path]
        return {other.site(address) for other in others if other.start <= address < other.end}
