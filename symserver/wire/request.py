"""The body of `POST /symbolize`.

Unknown fields are refused: a mistyped `return_addresses` would give wrong answers in silence.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec

# A number is unsigned and has 64 bits. It is an integer, or a string that starts with "0x".
Number: TypeAlias = int | str
Kind: TypeAlias = Literal["virtual", "file_offset", "image_offset", "runtime"]

MOST_SOURCE_LINES = 1000
# One HTTP request may have this many modules. A profile of a whole machine has a few thousand.
MOST_MODULES = 20_000


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Address(_Strict, kw_only=True):
    """Either an `address`, or a `symbol` and an `offset` from it."""

    address: Number | None = None
    symbol: str | None = None
    offset: Number | None = None
    return_address: bool | None = None


class Mapping(_Strict):
    """A line of `/proc/PID/maps`: the file's bytes from `offset` on lie at `start`."""

    start: Number
    offset: Number


class Anchor(_Strict):
    """Where one symbol lay at run time, such as `_stext` of a relocated kernel."""

    symbol: str
    address: Number


class Module(_Strict):
    """Addresses in one build. Kind `runtime` needs one of the four fields after `kind`."""

    build_id: str
    addresses: Sequence[int | str | Address]
    kind: Kind = "virtual"
    mapping: Mapping | None = None
    load_bias: Number | None = None
    anchor: Anchor | None = None
    sections: dict[str, Number] | None = None
    return_addresses: bool = False


class SliceRequest(Module, kw_only=True):
    """A module that may leave out its build-id, which the path states."""

    build_id: str = ""


class Request(_Strict):
    modules: Sequence[Module]
    demangle: bool = True
    source_lines: Annotated[int, msgspec.Meta(ge=0, le=MOST_SOURCE_LINES)] = 0
    variables: bool = False
    format: Literal["full", "compact"] = "full"
