"""Rust's legacy names: a C++ nested name with escapes of its own, and a hash as its last part."""

import re

_LEGACY = re.compile(r"_ZN([\w$.]+)17h[0-9a-f]{16}E(?:\.[\w.]+)?", re.ASCII)
_LENGTH = re.compile(r"[1-9][0-9]{0,4}")
_ESCAPE = re.compile(r"\$(?:([A-Z]{1,2})|u([0-9a-f]{1,6}))\$|\$")
_PUNCTUATION = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))


def without_suffix(name: str) -> str:
    """Drops the suffix that a code generator may add to a v0 name, as the format prescribes."""
    return name.partition(".")[0].partition("$")[0]


def demangle_legacy(name: str) -> str | None:
    match = _LEGACY.fullmatch(name) if "17h" in name else None
    if match is None:
        return None
    path, position, parts = match[1], 0, []
    while length := _LENGTH.match(path, position):
        position = length.end() + int(length[0])
        part = path[length.end() : position]
        # The underscore is there only because an identifier cannot start with an escape.
        parts.append((part[1:] if part.startswith("_$") else part).replace("..", "::"))
    if position != len(path):
        return None
    try:
        return "::".join(_ESCAPE.sub(_unescape, part) for part in parts)
    except (KeyError, ValueError):
        return name


def _unescape(escape: re.Match[str]) -> str:
    if not escape[2]:
        return _PUNCTUATION[escape[1]]
    code = int(escape[2], 16)
    if code < 0x20 or 0xD800 <= code <= 0xDFFF:
        raise ValueError("not a character of a name")
    return chr(code)
