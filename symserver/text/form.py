"""What a form of crash text must provide, and what it says about a line."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import msgspec

from indexer.base.text import printable
from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.model import MemoryMap, ProcessMapping
from symserver.process.perf.addresses import PrintedAddress
from symserver.process.remapped import with_remapped_code
from symserver.text.reports import Report, ReportTracker, Stack
from symserver.text.wording import Wording
from symserver.wire.crashes.traces import TraceLine
from symserver.wire.request import Kind
from symserver.wire.response import Frame

HEX = r"[0-9a-f]{1,16}+"
# Any number of whole bytes will do. The usual 20 come first only because that is quicker.
BUILD_ID = r"(?>[0-9a-f]{40}(?![0-9a-f])|(?>[0-9a-f]{2}){4,64}+)"
# A path within parentheses, so any of its own must be paired. A plus sign or a space follows it.
PATH = r"(?:[^()+ ]++|[+ ]|\([^()]*+\))+?"
# A path with nothing in it that could mean something to another form, or start a record.
PLAIN_PATH = r"\.{0,2}/[\w./+-]{1,999}"
KERNEL = "vmlinux"
LOWEST_CODE_ADDRESS = 0x10000  # Linux maps nothing below this, so a smaller number is no address
# An offset that is not known to be of one kind may be of these, the commonest first.
UNKNOWN_KIND: tuple[Kind, ...] = ("image_offset", "virtual", "file_offset")
_NO_STACK = Stack()


def pattern(text: str) -> re.Pattern[str]:
    """Compiles a form's pattern, which will be searched for in every line of a log.

    No unbounded repeat in it may run across a place where another match could start, or else the
    search of a long line takes quadratic time.
    """
    return re.compile(text, re.IGNORECASE | re.ASCII)


class FrameSite(msgspec.Struct, kw_only=True, gc=False):
    """The place in a module that a frame names."""

    span: tuple[int, int]  # of the frame in its line
    module: str
    offset: int  # from `symbol` if there is one, or else an address of this `kind`
    is_return: bool  # the address follows a call, and the emitter did not step it back
    is_stepped_back: bool = False  # it followed a call, and the emitter has moved it into that call
    is_unreliable: bool = False  # it was only found on the stack, as the kernel's `?` says
    kind: Kind = "virtual"  # a bare address is "runtime", with no module, until it is placed
    symbol: str | None = None
    size: int | None = None  # of `symbol`, as kallsyms counts it
    address: int | None = None  # as the line prints it
    build_id: str | None = None
    is_kernel: bool = False
    function: str | None = None  # the name that the line already has; `symbol` if there is one
    number: int | None = None  # of the frame in its stack, if the line has one
    stack: Stack = _NO_STACK  # until `Form.add_frame`
    is_caller: bool = False  # it is a return address even if it follows a signal trampoline
    # The next four hold what the line leaves open, which `doubts` settles or marks.
    other_modules: tuple[str, ...] = ()  # less likely readings of the module's name
    kinds: tuple[Kind, ...] = ()  # if there are any, the offset is of one of them
    may_be_return: bool = False  # `is_return` is only a guess
    mapping_size: int | None = None  # the offset counts from the start of a mapping of this size
    mapped: Mapped = NOT_MAPPED  # how the file lay, if `offset` is an offset in it
    printed: PrintedAddress | None = None  # one of perf's, which `perf_frames` has yet to place
    label: str = ""  # text that `spell` repeats in its output, such as the frame's number

    @property
    def report(self) -> Report:
        return self.stack.report

    @property
    def load_address(self) -> int | None:
        """Where the module lay, if the line has both an offset in it and a run-time address."""
        if self.symbol or self.address is None or self.kind in ("runtime", "file_offset"):
            return None
        return self.address - self.offset

    def name_module(self, module: str, *, is_64_bit: bool) -> None:
        """Takes the module that the line names beside a run-time address, if no mapping held it."""
        if self.kind == "runtime":
            self.module = module
            # In a 64-bit process, only a program that is not position-independent lies this low.
            if is_64_bit and self.offset < 1 << 32:
                self.kind = "virtual"

    @property
    def is_doubtful(self) -> bool:
        return bool(self.kinds) or self.may_be_return or self.mapping_size is not None


class Form(ABC):
    """Finds the frames of one emitter, and knows its rule for stepping back."""

    name: ClassVar[str]
    # A line concerns the form only if, in lower case, it holds one of these.
    cues: ClassVar[tuple[str, ...]]
    # Whether the frame that a signal interrupted is printed just as a return address is.
    hides_signals: ClassVar[bool] = False
    # Whether a stack ends at any other line, because its frames have no numbers and no heading.
    is_ended_by_other_lines: ClassVar[bool] = False
    # A whole line, with its line feed, just as the emitter usually prints a frame. It must be so
    # strict that no earlier form could read the line, because none of them is asked about it.
    usual_line: ClassVar[re.Pattern[str] | None] = None

    def __init__(self, maps: Sequence[ProcessMapping]) -> None:
        self.maps = maps
        self.reports = ReportTracker()
        # Most forms never do, and are spared the question after each line.
        has_own_rule = type(self).needs_next_line is not Form.needs_next_line
        self.may_need_next_line = self.is_ended_by_other_lines or has_own_rule
        self.wordings: list[Wording[Any]] = [described := Wording(describe)]
        self.descriptions = described.of

    def add_frame(self, line: str, site: FrameSite) -> None:
        """Gives the frame that `parse` has just found its stack and report."""
        site.function = site.function or site.symbol
        prefix = line[: site.span[0]]
        site.stack = self.reports.add_frame(prefix, site.number, site.module, site.load_address)

    def needs_next_line(self) -> bool:
        """Whether the form needs the next line even if it has no cue, since it may end a stack."""
        return self.is_ended_by_other_lines and self.reports.stack is not None

    def pass_over(self, line: str) -> None:
        """Notes that the line that it needed holds another form's frame."""
        if self.is_ended_by_other_lines:
            self.reports.interrupt(line)

    @abstractmethod
    def parse(self, line: str) -> FrameSite | None:
        """Finds the frame, and tells `reports` of any line that starts or ends one or a stack."""

    def parse_usual(self, match: re.Match[str]) -> FrameSite:
        """Does what `parse` would do, for a line that `usual_line` has matched."""
        raise NotImplementedError

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        """Gives the lines that replace `text`, which is the frame as the input wrote it."""
        return [f"{text} {each}" for each in self.descriptions(answer.frames)]

    def run_time_site(self, span: tuple[int, int], address: int, label: str = "") -> FrameSite:
        """A frame that is only a return address, which the user's copy of the maps may place."""
        site = FrameSite(
            span=span,
            module="",
            kind="runtime",
            offset=address,
            is_return=True,
            address=address,
            label=label,
        )
        if mapping := self.mapping_at(address - 1):
            site.module, site.kind = mapping.path, "file_offset"
            site.offset = mapping.file_offset(address)
            site.mapped = self._memory_map.mapped_as(mapping)
        return site

    def mapping_at(self, address: int) -> ProcessMapping | None:
        return self._memory_map.find(address)

    @cached_property
    def _memory_map(self) -> MemoryMap:
        """Where lines of the maps overlap, as in a log of several processes, the first one wins."""
        listed = reversed(with_remapped_code(self.maps))
        return MemoryMap().overlaid(mapping for mapping in listed if mapping.path)


def function_of(frame: Frame) -> str:
    return printable(frame.function or "??")


def place_of(frame: Frame) -> str:
    if not frame.file:
        return ""
    place = f"{printable(frame.file)}:{frame.line}" if frame.line else printable(frame.file)
    return f"{place}:{frame.column}" if frame.column else place


def location_of(frame: Frame) -> str:
    """What follows a function's name: ` at FILE:LINE (inlined)`."""
    place = place_of(frame)
    return (f" at {place}" if place else "") + (" (inlined)" if frame.inlined else "")


def describe(frame: Frame) -> str:
    return function_of(frame) + location_of(frame)
