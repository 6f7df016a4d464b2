"""A profile, whatever it was read from. It grows with the distinct stacks, not with the samples."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from indexer.base.errors import Error
from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.model import Doubt, Observation, ProcessMapping, ProcessModule
from symserver.wire.request import Kind

_JIT_MAP = re.compile(r"perf-(\d{1,10})\.map")
_ADDRESS_KINDS: dict[str, Kind] = {"file": "file_offset", "linked": "virtual"}


class ChoiceError(Error):
    """The options ask for something that this profile does not have."""


class FlagAdvice(str):
    """A note or reason that names a flag of the command.

    `plain` says the same to someone who has no flags, and is empty if nothing is left to say.
    """

    plain: str

    @classmethod
    def of(cls, text: str, plain: str) -> "FlagAdvice":
        advice = cls(text)
        advice.plain = plain
        return advice


def without_flags(text: str) -> str:
    return text.plain if isinstance(text, FlagAdvice) else text


UNMAPPED = ProcessModule(
    "opaque",
    "[unknown]",
    reason="in no recorded mapping. Code without frame pointers needs --call-graph dwarf.",
)
UNMAPPED_KERNEL = ProcessModule("kernel_module", "[unknown]")


def jit_module(*pids: int) -> ProcessModule:
    return ProcessModule("jit", f"perf-{pids[0]}.map", pids=pids)


def pid_of_jit_map(path: str) -> int | None:
    match = _JIT_MAP.fullmatch(os.path.basename(path))
    return int(match[1]) if match else None


class Line(NamedTuple):
    function: str
    linkage_name: str = ""
    file: str = ""
    line: int = 0
    column: int = 0
    start_line: int = 0  # where the function is declared


class ProfileSite(NamedTuple):
    """An address that is looked up as it is, because the readers step return addresses back.

    In a module of the kind `file` it is a file offset, and in a `linked` one a virtual address. In
    any other it is a run-time address.
    """

    module: ProcessModule
    address: int
    stated: tuple[Line, ...] = ()  # the names that the input gives it, innermost first
    stated_offset: int | None = None  # of `address`, from the start of the input's symbol


def site_in(mapping: ProcessMapping, address: int) -> ProfileSite:
    if mapping.module.kind == "file":
        address = mapping.file_offset(address)
    stated = (Line(mapping.function),) if mapping.function else ()
    return ProfileSite(mapping.module, address, stated)


class Label(NamedTuple):
    key: str
    text: str
    number: int = 0
    unit: str = ""


class SampledStack(NamedTuple):
    command: str  # "" if unknown
    sites: tuple[int, ...]  # their numbers in `Profile.sites`, innermost first
    labels: tuple[Label, ...] = ()


class Measure(NamedTuple):
    name: str
    unit: str

    @property
    def label(self) -> str:
        return self.name if self.unit in ("count", "") else f"{self.name} {self.unit}"


SAMPLES = Measure("samples", "count")


class PprofInput(NamedTuple):
    """The message that a profile was read from, which pprof output completes in place."""

    message: Any
    site_numbers: dict[int, int]  # by the location's id
    tidied_names: dict[int, str]  # by the function's id, where the message has a raw symbol


@dataclasses.dataclass
class Profile:
    measures: list[Measure] = dataclasses.field(default_factory=list)
    shown: int = 0  # the index of the measure to show in formats that have room for only one
    perf_events: list[str] = dataclasses.field(default_factory=list)  # also those not counted
    # Each stack has one value for each of the measures.
    stacks: dict[SampledStack, list[int]] = dataclasses.field(default_factory=dict)
    sites: dict[ProfileSite, int] = dataclasses.field(default_factory=dict)  # numbered in order
    # The numbers of the sites that are return addresses, which the reader has stepped back.
    return_sites: set[int] = dataclasses.field(default_factory=set)
    # Those of callers, where the input does not say whether it has stepped them back.
    caller_sites: set[int] = dataclasses.field(default_factory=set)
    has_unchecked_names: bool = False  # its stated names are another tool's answers, not its own
    notes: list[str] = dataclasses.field(default_factory=list)
    mappings: list[ProcessMapping] = dataclasses.field(default_factory=list)  # as a tool lists them
    mapped: dict[ProcessModule, Mapped] = dataclasses.field(default_factory=dict)
    is_heap: bool = False  # its stacks may end in the allocator's own functions
    # What pprof says of a profile as a whole, kept for pprof output.
    period: tuple[Measure, int] | None = None
    start_nanoseconds: int = 0
    duration_nanoseconds: int = 0
    comments: list[str] = dataclasses.field(default_factory=list)
    # Regular expressions for the names of frames that viewers leave out, and for the exceptions.
    drop_frames: str = ""
    keep_frames: str = ""
    pprof: PprofInput | None = None

    def number(self, site: ProfileSite) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def observation(self, site: ProfileSite) -> Observation:
        kind: Kind = _ADDRESS_KINDS.get(site.module.kind, "runtime")
        number = self.sites[site]
        is_unsure = number in self.caller_sites
        is_return = is_unsure or number in self.return_sites
        step = int(number in self.return_sites)
        name = None
        if site.stated and site.stated_offset is not None:
            name = site.stated[-1].function, site.stated_offset + step
        return Observation(
            kind,
            site.address + step,
            is_return,
            stated_name=name,
            is_stepped_back=is_unsure,
            doubt=Doubt.MAYBE_GARBAGE,
            mapped=self.mapped.get(site.module, NOT_MAPPED),
        )

    def add_values(self, stack: SampledStack, values: Sequence[int]) -> None:
        sums = self.stacks.setdefault(stack, [0] * len(values))
        sums[:] = map(sum, zip(sums, values, strict=True))

    def add_sample(self, stack: SampledStack, period: int) -> None:
        values = self.stacks.setdefault(stack, [0, 0])
        values[0] += 1
        values[1] += period


def is_event(name: str, wanted: str) -> bool:
    """Modifiers may be left out: someone who wants `cycles` also gets `cycles:u`."""
    return name == wanted or name.startswith((f"{wanted}:", f"{wanted}/"))


def perf_measures(event: str) -> list[Measure]:
    is_time = is_event(event, "cpu-clock") or is_event(event, "task-clock")
    return [SAMPLES, Measure(event or "events", "nanoseconds" if is_time else "count")]


def no_such_event(wanted: str, names: list[str]) -> ChoiceError:
    return ChoiceError(f"the profile has no samples of {wanted}, only of {', '.join(names)}")


def other_events_note(shown: str, names: list[str]) -> list[str]:
    others = ", ".join(name for name in names if name != shown)
    note = f"showing {shown}; --event chooses one of the others: {others}"
    return [FlagAdvice.of(note, "")] if others else []
