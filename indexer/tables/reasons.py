"""The reasons why an answer can be incomplete."""

from enum import IntFlag

import msgspec


class Reason(IntFlag):
    """In lower case, these names are the `reasons` of the public API. Tables store the bits."""

    MODULE_UNAVAILABLE = 1
    OUTSIDE_CODE = 2
    NEEDS_EXECUTABLE = 4
    AMBIGUOUS_SYMBOL = 8
    TOO_LARGE = 16
    MALFORMED = 32
    MISSING_DWZ = 64
    MISSING_SPLIT_DWARF = 128
    NO_SYMBOL = 256
    NO_LINE_INFO = 512
    NEEDS_ANCHOR = 1024


class Explanation(msgspec.Struct, frozen=True, array_like=True):
    """Why every answer from one unit is incomplete."""

    reason: int
    detail: str
