"""`POST /backtrace`, and what `symserver backtrace --json` prints for several cores."""

import msgspec

from symserver.wire.crashes.unwind import Backtrace, StackResult, UnwoundThread
from symserver.wire.crashes.values import FrameWithValues
from symserver.wire.identification import IdentifiedModule


class BacktraceOptions(msgspec.Struct, forbid_unknown_fields=True):
    """These options are given in the URL's query. The first two are the command's flags."""

    module: list[str] = []
    variables: bool = False
    details: bool = False  # answer in JSON, with the field of this name


class StackResultWithValues(StackResult, frozen=True, kw_only=True):
    """Its frames have `variables` only if they were asked for."""

    frames: list[FrameWithValues]  # type: ignore[assignment]


class ThreadWithValues(UnwoundThread, kw_only=True):
    results: list[StackResultWithValues]  # type: ignore[assignment]


class BacktraceDetails(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Dumps of one crash have the same `signature`. `text` is the answer in its text form."""

    signature: str
    modules: list[IdentifiedModule]  # those that the stacks pass through
    text: str
    warning: str | None = None  # it continues a sentence that begins with the dump's name


class BacktraceResponse(Backtrace, kw_only=True):
    """`summary` has the lines that the command prints on stderr."""

    threads: list[ThreadWithValues]  # type: ignore[assignment]
    summary: list[str]
    details: BacktraceDetails | None = None


class BacktraceOfFile(Backtrace, kw_only=True):
    file: str


class UnreadCore(msgspec.Struct):
    file: str
    error: str


class CoreGroup(msgspec.Struct):
    """The cores with one signature. `example` is the first, with only the thread that crashed."""

    signature: str
    count: int
    files: list[str]
    example: Backtrace


class GroupedCores(msgspec.Struct):
    """The groups come commonest first."""

    groups: list[CoreGroup]
    failed: list[UnreadCore]
