"""Counts the stacks in what `perf script` prints.

Lines are told apart by their shape alone, since pasting changes indentation and empty lines.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from indexer.base.errors import MalformedError
from indexer.tables.demangle import Namer
from symserver.process import perf_lines
from symserver.process.model import FIRST_KERNEL_ADDRESS, ProcessMapping, ProcessModule
from symserver.process.perf_lines import KERNEL_PID, PERF_KERNEL, PerfFrame, SampleHeader
from symserver.profiles import model
from symserver.profiles.mappings import file_module, kernel_mapping, user_mapping
from symserver.profiles.model import Line, Profile, ProfileSite, SampledStack, site_in
from symserver.profiles.text_lines import LONGEST_LINE, as_name, as_path

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_UNREAD = "?"  # replaces a line that is too long, so that it is counted as skipped
_NAMELESS = ProcessModule("opaque", "[unknown]", reason="the text names no module: add dso to -F.")


def read_perf_script(lines: Iterable[str], event: str | None) -> Profile:
    return _PerfScriptReader(event).read(lines)


def _parse_line(line: str) -> SampleHeader | PerfFrame | None:
    # The header is tried first, since a command such as `dd` is also a hex number.
    return perf_lines.parse_header(line) or perf_lines.parse_frame(line)


class _PerfScriptReader:
    def __init__(self, wanted: str | None) -> None:
        self._wanted = wanted
        self._profile = Profile()
        self._namer = Namer()
        self._events: dict[str, None] = {}
        self._shown: str | None = None
        self._mappings = defaultdict[tuple[str, int], list[ProcessMapping]](list)  # by path and pid
        self._of_any_process = defaultdict[str, set[ProcessMapping]](set)
        self._modules = defaultdict[str, set[ProcessModule]](set)
        self._parse = functools.lru_cache(1 << 15)(_parse_line)
        self._name = functools.lru_cache(1 << 15)(self._make_name)
        self._site = functools.lru_cache(1 << 15)(self._find_site)

    def read(self, lines: Iterable[str]) -> Profile:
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
                self._note_mapping(line)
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

    def _note_mapping(self, line: str) -> None:
        if not (record := perf_lines.parse_mmap(as_path(line))):
            return
        pid, listed = record
        if pid == KERNEL_PID:
            path, mapping = PERF_KERNEL, kernel_mapping(listed)
        elif listed.is_executable:
            path, mapping = listed.path, user_mapping(pid, listed)
        else:
            return
        self._mappings[path, pid].append(mapping)
        self._of_any_process[path].add(mapping)
        self._modules[path].add(mapping.module)
        self._site.cache_clear()

    def _count(self, header: SampleHeader | None, frames: list[PerfFrame]) -> None:
        if header is None:
            return
        only = None if frames else perf_lines.parse_frame(header.rest)
        if not (frames or header.has_time or (only and only.path)):
            return  # it was no header, but other text that happens to end in a number
        event = as_name(header.event)
        self._events[event] = None
        if self._shown is None and (not self._wanted or model.is_event(event, self._wanted)):
            self._shown = event
        if event != self._shown:
            return
        sites = self._chain(header.pid, frames)
        if only:
            sites = [self._site(header.pid, (only,), 0, True)]
        self._profile.add_sample(SampledStack(as_name(header.command), tuple(sites)), header.period)

    def _chain(self, pid: int, frames: list[PerfFrame]) -> list[int]:
        sites: list[int] = []
        first, was_kernel = 0, None
        for end, frame in enumerate(frames, 1):
            if (
                frame.path == "inlined"
                and end < len(frames)
                and frames[end].address == frame.address
            ):
                continue
            is_kernel = frame.address >= FIRST_KERNEL_ADDRESS
            # perf steps return addresses back only in DWARF stacks, and the text does not show
            # which kind this is. No call is shorter than two bytes, so one more step is harmless.
            step = int(is_kernel == was_kernel and frame.address > 0)
            sites.append(self._site(pid, tuple(frames[first:end]), step, False))
            if step:
                self._profile.return_sites.add(sites[-1])
                self._profile.caller_sites.add(sites[-1])
            first, was_kernel = end, is_kernel
        return sites

    def _find_site(
        self, pid: int, frames: tuple[PerfFrame, ...], step: int, is_run_time: bool
    ) -> int:
        """perf prints file offsets in a stack, but a run-time address for a sample without one."""
        outer = frames[-1]
        site = self._place(
            pid, outer.path and as_path(outer.path), outer.address - step, is_run_time
        )
        stated = tuple(
            self._name(frame.symbol, frame.path) for frame in frames if frame.symbol is not None
        )
        offset = None if outer.offset is None else outer.offset - step
        return self._profile.number(site._replace(stated=stated, stated_offset=offset))

    def _make_name(self, symbol: str, path: str | None) -> Line:
        if model.pid_of_jit_map(path or "") is not None:  # a JIT's names are not symbols to tidy
            return Line(as_name(symbol))
        return Line(*self._namer.from_symbol(as_name(symbol)))

    def _place(self, pid: int, path: str | None, address: int, is_run_time: bool) -> ProfileSite:
        if address >= FIRST_KERNEL_ADDRESS and path != "[vsyscall]":
            for mapping in reversed(self._mappings[PERF_KERNEL, KERNEL_PID]):
                if mapping.holds(address):
                    return site_in(mapping, address)
            return ProfileSite(
                ProcessModule("kernel", PERF_KERNEL)
                if path == PERF_KERNEL
                else model.UNMAPPED_KERNEL,
                address,
            )
        if path is None or path == "inlined":
            return ProfileSite(_NAMELESS, address)
        if path == "[unknown]":
            return ProfileSite(model.UNMAPPED, address)
        if (jit_pid := model.pid_of_jit_map(path)) is not None:
            return ProfileSite(model.jit_module(jit_pid), address)
        sites = self._candidates(pid, path, address, is_run_time)
        if len(sites) > 1:
            reason = "the text does not show which mapping of this path is meant: use perf.data."
            return ProfileSite(ProcessModule("opaque", path, reason=reason), address)
        if sites:
            return sites.pop()
        module = file_module(path, None)
        if is_run_time and module.kind == "file":
            module = module._replace(kind="unplaced")
        return ProfileSite(module, address)

    def _candidates(self, pid: int, path: str, address: int, is_run_time: bool) -> set[ProfileSite]:
        """The sites that the address may mean, by the process's own mappings or else anyone's.

        Those of others count because a thread or a forked child is printed with another number than
        the process that made the mapping.
        """
        for own in reversed(self._mappings.get((path, pid), ())):
            if not is_run_time:
                return {ProfileSite(own.module, address)}
            if own.holds(address):
                return {site_in(own, address)}
        if not is_run_time:  # two are enough to show that it is ambiguous
            return {ProfileSite(module, address) for module in islice(self._modules[path], 2)}
        others = self._of_any_process[path]
        return {site_in(other, address) for other in others if other.holds(address)}
