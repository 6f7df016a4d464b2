"""Numbers, characters, booleans and enums."""

import sys

from symserver.values.render.floats import float_text
from symserver.values.render.typed_object import TypedObject
from symserver.wire.crashes.values import UNKNOWN_REASONS, Value

_BOOLEANS = {0: "false", 1: "true"}
_FIRST_NOT_ASCII = 0x80


def base_value(scalar: TypedObject) -> Value:
    encoding, size = scalar.layout.encoding, scalar.width() // 8
    match encoding:
        case "signed" | "unsigned":
            return Value(kind="integer", value=str(scalar.number()))
        case "signed_char" | "unsigned_char" | "unicode":
            return _character(scalar.number(), is_code_point=encoding == "unicode" and size > 1)
        case "boolean":
            if (number := scalar.unsigned()) in _BOOLEANS:
                return Value(kind="boolean", value=_BOOLEANS[number])
            hint = UNKNOWN_REASONS["invalid"]
            return Value(kind="boolean", value=str(number), reason="invalid", hint=hint)
        case "float" | "x87":
            return Value(kind="float", value=_float(scalar, 0, size))
        case "complex" | "complex_x87":
            real, imaginary = (_float(scalar, index, size // 2) for index in range(2))
            return Value(kind="complex", value=real, imaginary=imaginary)
    return raw_value(scalar)


def raw_value(scalar: TypedObject) -> Value:
    return Value(kind="bytes", bytes=scalar.data(scalar.width() // 8).hex())


def enum_value(scalar: TypedObject) -> Value:
    number, enumerators = scalar.number(), scalar.layout.enumerators
    name = next((name for name, value in enumerators if value == number), None)
    return Value(kind="enum", value=str(number), name=name or _flag_names(number, enumerators))


def _flag_names(number: int, enumerators: tuple[tuple[str, int], ...]) -> str | None:
    """Only for an enum whose enumerators are all single bits. With two, 3 may just be missing."""
    flags = {value: name for name, value in reversed(enumerators) if value}
    if len(flags) < 3 or any(value < 0 or value.bit_count() != 1 for value in flags):
        return None
    present = sorted(value for value in flags if number & value)
    return " | ".join(flags[each] for each in present) if 0 < sum(present) == number else None


def _character(number: int, *, is_code_point: bool) -> Value:
    is_known = 0 <= number < (sys.maxunicode if is_code_point else _FIRST_NOT_ASCII)
    text = chr(number) if is_known and chr(number).isprintable() else None
    return Value(kind="character", value=str(number), text=text)


def _float(scalar: TypedObject, index: int, size: int) -> str:
    """Only ten bytes of an x87 number count, and the padding after them need not be known."""
    is_x87 = scalar.layout.encoding in ("x87", "complex_x87")
    return float_text(scalar.bits(80 if is_x87 else 8 * size, 8 * size * index), size, is_x87)
