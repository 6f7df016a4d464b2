"""The values that `backtrace --variables` reads. See `docs/reference/crashes/values.md`."""

from typing import Literal, TypeAlias

import msgspec

from symserver.wire.response import Frame, Symbol

ValueKind: TypeAlias = Literal[
    "integer",
    "boolean",
    "character",
    "float",
    "complex",
    "enum",
    "pointer",
    "reference",
    "string",
    "array",
    "struct",
    "union",
    "variant",
    "bytes",
    "unknown",
]

# Why a value is unknown, and the words that say so unless there is a more exact hint.
UNKNOWN_REASONS = {
    "optimized_out": "optimized out",
    "not_in_core": "not in the core",
    "register_not_saved": "register not saved",
    "frame_not_set_up": "the function is setting up or leaving its frame",
    "no_entry_value": "optimized out, and the caller does not say what it passed",
    "synthetic_pointer": "synthetic pointer",
    "incomplete_type": "incomplete type",
    "unsupported": "not supported",
    "malformed": "malformed debug information",
    "invalid": "not a valid value of its type",
    "cycle": "already shown above",
    "too_deep": "nested too deeply",
    "too_large": "too much to show",
}


class _ValueRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Value(_ValueRecord, frozen=True, kw_only=True):
    """`kind` says which other fields apply. A `reason` says why all or part of it is unknown."""

    kind: ValueKind
    # Numbers are strings, since JSON's own cannot hold 64 bits, NaN or infinity everywhere.
    value: str | None = None
    imaginary: str | None = None
    name: str | None = None  # of an enumerator, or of a variant
    text: str | None = None
    bytes: str | None = None  # in hex and memory order, where `text` cannot say it exactly
    symbol: Symbol | None = None
    use_count: int | None = None
    weak_count: int | None = None
    target: "Value | None" = None
    length: int | None = None
    capacity: int | None = None
    elements: "list[Value] | None" = None
    repeats: int = 1  # how many equal elements in a row this one stands for
    members: "list[MemberValue] | None" = None
    truncated: bool = False  # there is more text, or there are more elements or members
    reason: str | None = None
    hint: str | None = None

    @classmethod
    def unknown(cls, reason: str, hint: str | None = None) -> "Value":
        return cls(kind="unknown", reason=reason, hint=hint or UNKNOWN_REASONS[reason])


class MemberValue(_ValueRecord, frozen=True, kw_only=True):
    """A field, or a `base` class under its type's name. An anonymous member has no name."""

    name: str | None = None
    base: bool = False
    value: Value


class VariableValue(_ValueRecord, frozen=True, kw_only=True):
    """A `Variable` that has its value in place of its location."""

    name: str | None = None
    parameter: bool
    type: str | None = None
    line: int | None = None
    shadowed: bool = False
    value: Value


class FrameWithValues(Frame, frozen=True, kw_only=True):
    variables: list[VariableValue] | None = None  # type: ignore[assignment]

    @classmethod
    def of(
        cls,
        frame: Frame,
        variables: list[VariableValue] | None,
        reason: str | None = None,
        hint: str | None = None,
    ) -> "FrameWithValues":
        fields = msgspec.structs.asdict(frame)
        fields.update(variables=variables, variables_reason=reason, variables_hint=hint)
        return cls(**fields)
