"""Text in a process's memory, which may be of any length and need not be UTF-8."""

from msgspec.structs import replace

from symserver.values.objects import ValueContext
from symserver.wire.crashes.values import UNKNOWN_REASONS, Value

MOST_TEXT = 200  # bytes; gdb shows as many
_CUT_SHORT = {"reason": "not_in_core", "hint": UNKNOWN_REASONS["not_in_core"]}


def string_value(data: bytes, length: int | None = None, *, truncated: bool = False) -> Value:
    text = data.decode(errors="replace")
    exact = None if text.encode() == data else data.hex()
    return Value(kind="string", text=text, bytes=exact, length=length, truncated=truncated)


def counted_string(context: ValueContext, address: int, length: int) -> Value:
    wanted = min(length, MOST_TEXT)
    data = context.read(address, wanted) if wanted else b""
    if wanted and not data:
        return Value.unknown("not_in_core")
    value = string_value(data, length, truncated=length > len(data))
    return value if len(data) == wanted else replace(value, **_CUT_SHORT)


def terminated_string(context: ValueContext, address: int) -> Value:
    if not (data := context.read(address, MOST_TEXT + 1)):
        return Value.unknown("not_in_core")
    text, terminator, _ = data.partition(b"\0")
    if terminator:
        return string_value(text, len(text))
    value = string_value(text[:MOST_TEXT], truncated=True)
    return value if len(text) > MOST_TEXT else replace(value, **_CUT_SHORT)
