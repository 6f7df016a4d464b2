"""Values as text, much as gdb's `bt full` writes them. The caller escapes control characters."""

from collections.abc import Iterator

from symserver.wire.crashes.values import UNKNOWN_REASONS, FrameWithValues, MemberValue, Value

_AGGREGATES = ("array", "struct", "union", "variant")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\0": "\\0"})
# An argument whose text is longer goes below the frame's line, which stays easy to read.
_LONGEST_IN_LINE = 80


def arguments_text(frame: FrameWithValues) -> str:
    if frame.variables is None:
        return ""
    arguments = (
        f"{each.name or '??'}={_in_line(each.value) or '...'}"
        for each in frame.variables
        if each.parameter
    )
    return f" ({', '.join(arguments)})"


def variable_lines(frame: FrameWithValues) -> Iterator[str]:
    for each in frame.variables or ():
        if not (each.parameter and _in_line(each.value)):
            note = " (shadowed)" if each.shadowed else ""
            yield f"{each.name or '??'} = {value_text(each.value)}{note}"
    if frame.variables_reason and frame.variables_reason != "no_variable_info":
        yield f"variables: [{frame.variables_reason}] {frame.variables_hint or ''}".rstrip()


def value_text(value: Value) -> str:
    # To someone reading a stack, an argument that the caller cannot tell is simply optimised out.
    hint = UNKNOWN_REASONS["optimized_out"] if value.reason == "no_entry_value" else value.hint
    words = [_known_text(value), f"<{hint}>" if value.reason else ""]
    if value.use_count is not None:
        words.append(f"(use count {value.use_count}, weak count {value.weak_count})")
    if value.target:
        is_text = value.kind == "pointer" and value.target.kind in ("string", "unknown")
        words += ["" if is_text else "->", value_text(value.target)]
    if value.repeats > 1:
        words.append(f"<repeats {value.repeats} times>")
    return " ".join(filter(None, words))


def _in_line(value: Value) -> str | None:
    is_aggregate = (value.target or value).kind in _AGGREGATES
    return None if is_aggregate or len(text := value_text(value)) > _LONGEST_IN_LINE else text


def _known_text(value: Value) -> str:
    more = ["..."] if value.truncated else []
    match value.kind:
        case "character":
            return f"{value.value} '{value.text}'" if value.text else value.value or ""
        case "complex":
            return f"{value.value} + {value.imaginary}i"
        case "enum":
            return value.name or value.value or ""
        case "pointer" | "reference":
            return _address_text(value)
        case "string":
            return _quoted(value)
        case "array":
            text = "{" + ", ".join([*map(value_text, value.elements or ()), *more]) + "}"
            return f"{text} (length {value.length})" if more else text
        case "struct" | "union" | "variant":
            return _members_text(value, more)
        case "bytes":
            return f"<bytes {value.bytes}>"
    return value.value or ""


def _address_text(value: Value) -> str:
    text = ("@" if value.kind == "reference" else "") + value.value if value.value else ""
    if symbol := value.symbol:
        text += f" <{symbol.name}+{symbol.offset}>" if symbol.offset else f" <{symbol.name}>"
    return text


def _quoted(value: Value) -> str:
    exact = bytes.fromhex(value.bytes).decode(errors="surrogateescape") if value.bytes else None
    text = exact or value.text or ""
    if not value.truncated:
        return f'"{text.translate(_ESCAPES)}"'
    length = "" if value.length is None else f" (length {value.length})"
    return '"' + text.rstrip("\0").translate(_ESCAPES) + '"...' + length


def _members_text(value: Value, more: list[str]) -> str:
    members, name = value.members or [], value.name or ""
    if name and not members:
        return name
    # Rust numbers the fields of a tuple so.
    if members and all(each.name == f"__{at}" for at, each in enumerate(members)):
        return f"{name}({', '.join([*(value_text(each.value) for each in members), *more])})"
    return f"{name} {{{', '.join([*map(_member_text, members), *more])}}}".lstrip()


def _member_text(member: MemberValue) -> str:
    name = f"<{member.name}>" if member.base else member.name
    return f"{name} = {value_text(member.value)}" if name else value_text(member.value)
