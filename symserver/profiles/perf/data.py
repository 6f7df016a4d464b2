"""Counts the stacks in perf.data, one sample at a time."""

import functools
import io
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import zstandard
from msgspec.structs import replace

from indexer.base.errors import MalformedError
from symserver.process.model import MemoryMap, ProcessModule, mapped_by_module
from symserver.profiles import model
from symserver.profiles.jit.clock import RecordingClock
from symserver.profiles.jit.files import JitFiles
from symserver.profiles.model import Profile, ProfileSite, SampledStack
from symserver.profiles.perf.counters import Counters
from symserver.profiles.perf.event_names import EventChoice
from symserver.profiles.perf.events import Event, Sample
from symserver.profiles.perf.file import KERNEL_MODE, MODE_MASK, USER_MODE, PerfFile
from symserver.profiles.perf.records import SAMPLE
from symserver.profiles.perf.sideband import Sideband
from symserver.profiles.perf.unwinding import SampleUnwinder
from symserver.profiles.resolve import ProfileResolver
from symserver.unwind import FrameMemo

# A call chain holds markers that say whether the next addresses are the kernel's or the user's.
_FIRST_MARKER = (1 << 64) - 4095
_USER_MARKER = (1 << 64) - 512
_MODE_BY_MARKER = {(1 << 64) - 128: KERNEL_MODE, _USER_MARKER: USER_MODE}
_DEFERRED_MARKER = (1 << 64) - 640
_SAMPLES_SURVEYED = 500
_SITES_KEPT, _LAYOUTS_KEPT = 1 << 16, 16
_GUEST = ProcessModule(
    "opaque", "[guest]", reason="the code is a virtual machine's or a hypervisor's."
)
_FindSite = Callable[[MemoryMap | None, int, int, bool], int]


def read_perf_data(
    stream: io.BufferedIOBase,
    event: str | None,
    resolver: ProfileResolver,
    max_file_size: int,
    directory: Path | None,
) -> Profile:
    try:
        file = PerfFile(stream, max_file_size, directory)
        sideband = Sideband(file)  # in a piped recording, this pass also finds the machine
        resolver.finder.mappings.add(sideband.timeline.mappings_without_id, is_first_hand=True)
        resolver.finder.recorded.inodes.update(sideband.inodes)
        unwinder = SampleUnwinder(file.machine, resolver.symbolizer, resolver.finder)
        return _PerfDataReader(file, sideband, unwinder, resolver.jit_files).read(event)
    except (struct.error, OverflowError):
        raise MalformedError("the recording is damaged: a record lacks some fields") from None
    except zstandard.ZstdError as error:
        raise MalformedError(f"the recording is damaged: {error}") from None


class _PerfDataReader:
    def __init__(
        self, file: PerfFile, sideband: Sideband, unwinder: SampleUnwinder, jit: JitFiles | None
    ) -> None:
        self._jit = jit
        self._file = file
        self._sideband = sideband
        self._unwinder = unwinder
        self._profile = Profile(notes=list(sideband.notes))
        self._profile.mapped = mapped_by_module(sideband.timeline.mappings)
        self._deferred = 0
        self._site = functools.lru_cache(_SITES_KEPT)(self._find_site)
        self._user_sites = functools.lru_cache(_LAYOUTS_KEPT)(self._new_user_sites)

    def read(self, wanted: str | None) -> Profile:
        profile, timeline = self._profile, self._sideband.timeline
        events = set(self._choose_events(wanted))
        total = sum(self._sideband.sample_counts[event] for event in events)
        if self._jit:
            first = self._file.events[0]  # perf gives all events of a recording one clock
            clock = RecordingClock(first.clock_id, self._file.time_conversion)
            self._jit.use_recording(clock if first.has_times else None, self._sideband.jitdumps)
        if self._file.faults:
            profile.notes += [*self._file.faults, f"counted the {total} samples that are whole"]
        has_registers = any(event.register_mask for event in self._file.events)
        if has_registers and self._unwinder.must_choose_builds(timeline.modules):
            stride = total // _SAMPLES_SURVEYED + 1
            for _, sample, _, time in islice(self._samples(events), 0, None, stride):
                if sample.user:
                    self._unwinder.survey(timeline.layout(time, sample.pid), sample.user)
                elif sample.link_register is not None:
                    self._unwinder.survey_chain(timeline.layout(time, sample.pid), sample.chain)
        for event, sample, mode, time in self._samples(events):
            sites = self._sites(event, sample, mode, time)
            profile.add_sample(SampledStack(timeline.name(time, sample.tid), sites), sample.period)
        profile.notes += self._unwinder.notes(total)
        if self._deferred:
            reason = "deferred user stacks are not read: use perf script's output"
            profile.notes.append(f"{self._deferred}/{total} stacks end early: {reason}")
        return profile

    def _samples(self, events: set[Event]) -> Iterator[tuple[Event, Sample, int, int]]:
        """Yields each sample with its event, its processor mode and its time."""
        counters = Counters(self._file)
        for position, (kind, misc, record) in enumerate(self._file.records()):
            if kind != SAMPLE:
                continue
            event = self._file.event_of(kind, record)
            if event.has_counts:
                grown = counters.growth(event, record)
                periods = [period for member, period in grown if member in events]
                samples = [replace(event.read_sample(record), period=each) for each in periods]
            else:
                samples = [event.read_sample(record)] if event in events else []
            for sample in samples:
                time = position if sample.time is None else sample.time
                yield event, sample, misc & MODE_MASK, time

    def _choose_events(self, wanted: str | None) -> list[Event]:
        sampled = [event for event in self._file.events if self._sideband.sample_counts[event]]
        if not sampled:
            raise MalformedError(self._file.why_no_samples())
        choice = EventChoice(wanted)
        exact_first = sorted(sampled, key=lambda event: event.name != wanted)
        events = [event for event in exact_first if choice.accepts(event.name)]
        choice.describe(self._profile)
        if any(event.has_branch_call_stacks for event in events):
            self._profile.notes.append("--call-graph lbr stacks are not read: use perf script")
        return events

    def _sites(self, event: Event, sample: Sample, mode: int, time: int) -> tuple[int, ...]:
        timeline = self._sideband.timeline
        user = timeline.layout(time, sample.pid)
        site: _FindSite = self._site
        if self._jit and user.made_at_run_time and self._jit.has_times(sample.pid):
            site = functools.partial(self._site_at, self._jit, sample.pid, time)
        is_all_unwound = sample.user and mode == USER_MODE and not sample.chain
        sites = [] if is_all_unwound else self._chain_sites(sample, mode, time, user, site)
        if sample.user:
            stack = self._unwinder.unwind(user, event.register_mask, sample.user)
            if stack and site is self._site:
                sites += self._user_sites(user).of_frames(stack)
            elif stack:
                sites += [site(user, USER_MODE, at, is_return) for at, is_return in stack.frames()]
            if not sites and sample.ip is not None:
                sites.append(site(user, USER_MODE, sample.ip, False))
        return tuple(sites)

    def _chain_sites(
        self, sample: Sample, mode: int, time: int, user: MemoryMap, site: _FindSite
    ) -> list[int]:
        """The sites that the kernel has found, without those that unwinding will find."""
        layouts = {USER_MODE: user, KERNEL_MODE: self._sideband.timeline.kernel_layout(time)}
        sites: list[int] = []
        # The first address after a marker is where the code was interrupted. The others are
        # return addresses.
        is_return = False
        chain_mode = mode
        chain = sample.chain
        if sample.link_register is not None and _USER_MARKER in chain[:-1]:
            at = chain.index(_USER_MARKER) + 1
            chain = chain[:at] + self._unwinder.with_leaf_caller(
                user, chain[at:], sample.link_register
            )
        for address in chain:
            if address == _DEFERRED_MARKER:
                self._deferred += 1
                break
            if address >= _FIRST_MARKER:
                chain_mode, is_return = _MODE_BY_MARKER.get(address, 0), False
            elif address and not (sample.user and chain_mode == USER_MODE):
                sites.append(site(layouts.get(chain_mode), chain_mode, address, is_return))
                is_return = True
        if not sites and sample.ip is not None and not (sample.user and mode == USER_MODE):
            sites.append(site(layouts.get(mode), mode, sample.ip, False))
        return sites

    def _new_user_sites(self, layout: MemoryMap) -> FrameMemo:
        """Gives what `_site` does, for a whole stack at a time."""
        return FrameMemo(lambda is_return, at: self._site(layout, USER_MODE, at, is_return))

    def _site_at(
        self,
        jit: JitFiles,
        pid: int,
        time: int,
        layout: MemoryMap | None,
        mode: int,
        address: int,
        is_return: bool,
    ) -> int:
        """An address in JIT code may hold one function after another, so its time matters."""
        mapping = layout and layout.find(address - is_return)
        if (
            mapping
            and mapping.module.kind == "jit"
            and (site := jit.site_at(pid, address - is_return, time))
        ):
            return self._profile.number(site)
        return self._site(layout, mode, address, is_return)

    def _find_site(self, layout: MemoryMap | None, mode: int, address: int, is_return: bool) -> int:
        address -= is_return
        if layout is None:
            site = ProfileSite(_GUEST, address)
        elif mapping := layout.find(address):
            site = model.site_in(mapping, address)
        else:
            nowhere = model.UNMAPPED_KERNEL if mode == KERNEL_MODE else model.UNMAPPED
            site = ProfileSite(nowhere, address)
        number = self._profile.number(site)
        if is_return:
            self._profile.return_sites.add(number)
        return number
