"""The JSON bodies of `POST /trace`. The answer is also what `symserver trace --json` prints."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from symserver.wire.identification import BuildEvidence, IdentifiedModule
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.request import MOST_SOURCE_LINES
from symserver.wire.response import Frame, Symbol

Style: TypeAlias = Literal["input", "systemtap"]


class TraceOptions(msgspec.Struct, forbid_unknown_fields=True):
    """These options are given in the URL's query."""

    style: Style = "input"
    source_lines: Annotated[int, msgspec.Meta(ge=0, le=MOST_SOURCE_LINES)] = 0
    group: bool = False
    max_lines: Annotated[int, msgspec.Meta(ge=0)] | None = None  # the most items of JSON's `lines`
    resolve: bool = True  # without this, the text is only decompressed and made UTF-8


class ReportChoice(msgspec.Struct, forbid_unknown_fields=True):
    """The build of a module in some reports, each given by the input line of its first frame.

    `build` is an id, a version or a package. It takes the place of an id that the text states.
    """

    module: Annotated[str, msgspec.Meta(min_length=1)]
    build: Annotated[str, msgspec.Meta(pattern=r"\S")]
    reports: list[int]


class TraceRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`maps` is a copy of `/proc/PID/maps`. `modules` and `program` are as the flags are."""

    text: str
    maps: str = ""
    modules: dict[str, str] = {}
    program: str = ""
    choices: list[ReportChoice] = []


class TraceLine(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A line of the input that holds a frame. `input_line` counts from 1."""

    input_line: int
    format: str
    module: str | None = None
    build_id: str | None = None
    build_id_note: str | None = None  # how the id was found, if the input does not state it
    candidates: list[NamedBuild] = []
    evidence: BuildEvidence | None = None
    # The address is the one in the line. If the line has two, it is the run-time one.
    address: str | None = None
    return_address: bool
    symbol: Symbol | None = None
    frames: list[Frame]
    reasons: list[str] = []
    hint: str | None = None


class CrashFrame(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One call in a crash's stack. It was resolved, or the text named it, or it has `reasons`."""

    function: str | None = None
    file: str | None = None
    line: int | None = None
    inlined: bool = False
    module: str | None = None
    build_id: str | None = None
    address: str | None = None
    reasons: list[str] = []


class CrashGroup(msgspec.Struct, frozen=True):
    """The reports with one signature. The lines are where the first and the last stack begin."""

    signature: str
    count: int
    first_line: int
    last_line: int
    frames: list[CrashFrame]  # the whole stack of one of them, innermost first


class TraceCounts(msgspec.Struct, kw_only=True):
    """A frame that has its function is `guessed` if the text marks it so, and else `resolved`."""

    frames: int
    resolved: int
    guessed: int
    reports: int
    unread_lines: int  # they hold an address, but are no frame of any known form


class Trace(msgspec.Struct, frozen=True, omit_defaults=True):
    """`text` is the resolved text, and `summary` is what the command prints on stderr."""

    text: str
    lines: list[TraceLine]
    summary: list[str]
    counts: TraceCounts
    modules: list[IdentifiedModule]
    unplaced: list[str] = []  # why `program` could not place some bare addresses
    groups: list[CrashGroup] | None = None  # if they were asked for
    grouped_text: str | None = None  # the groups as the command prints them
