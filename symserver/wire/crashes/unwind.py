"""`POST /unwind`, and what `symserver backtrace --json` prints."""

from typing import TYPE_CHECKING, Literal

import msgspec

from indexer.arch import UNWINDABLE
from symserver.wire.request import Number
from symserver.wire.response import Result

if TYPE_CHECKING:  # mypy cannot follow a Literal that is made from a table
    ArchitectureName = str
else:
    ArchitectureName = Literal[*UNWINDABLE]


class CodeMapping(msgspec.Struct, forbid_unknown_fields=True):
    """An executable line of `/proc/PID/maps`. JIT code has no `build_id` and no `path`."""

    start: Number
    end: Number
    offset: Number
    build_id: str | None = None
    path: str = ""


class ThreadState(msgspec.Struct, forbid_unknown_fields=True):
    """`stack` is base64, and starts at `stack_address`: by default, at the stack pointer."""

    registers: dict[str, Number]
    stack: bytes
    stack_address: Number | None = None


class UnwindRequest(msgspec.Struct, forbid_unknown_fields=True):
    architecture: ArchitectureName
    mappings: list[CodeMapping]
    threads: list[ThreadState]


class StackResult(Result, frozen=True, kw_only=True):
    """One address on a stack. If it is `guessed`, frames before it may be missing."""

    module: str | None = None
    build_id: str | None = None
    return_address: bool = False
    signal_frame: bool = False
    guessed: bool = False


class UnwoundThread(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Innermost first. `stopped` says why the stack ends before its outermost frame."""

    id: int | None = None
    results: list[StackResult]
    stopped: str | None = None
    hint: str | None = None


class UnwindResponse(msgspec.Struct):
    threads: list[UnwoundThread]


class Backtrace(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The thread that took the signal comes first."""

    architecture: str
    pid: int | None = None
    command: str | None = None
    signal: str | None = None
    fault_address: str | None = None
    truncated: bool = False
    threads: list[UnwoundThread]
