"""What is said of a variable. These are public, and `docs/reference/api/variables.md` has them."""

from typing import TypedDict

import msgspec


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Location(_Record, frozen=True, kw_only=True):
    """Where a value lives at one address. `kind` says which other fields apply."""

    kind: str
    base: str | None = None
    register: str | None = None
    dwarf_register: int | None = None
    address: str | None = None
    section: str | None = None
    offset: int | None = None
    value: str | None = None
    bytes: str | None = None
    pieces: "list[Piece] | None" = None
    expression: str | None = None
    hint: str | None = None


class Piece(_Record, frozen=True, kw_only=True):
    """The next `bit_size` bits of a value, which start `bit_offset` bits into their location."""

    bit_size: int
    bit_offset: int = 0
    location: Location


class Variable(_Record, frozen=True, kw_only=True):
    """A parameter or local. It is `shadowed` if one in an inner block has its name."""

    name: str | None = None
    parameter: bool
    type: str | None = None
    line: int | None = None
    shadowed: bool = False
    location: Location


class VariableFields(TypedDict, total=False):
    """The fields of a frame that list its variables, or say why some or all are unknown."""

    variables: list[Variable]
    variables_reason: str
    variables_hint: str
