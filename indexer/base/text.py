"""Bytes from binaries and file systems, made safe to show."""

import os
import re

# C0 and C1 controls, DEL, the line separators, and the marks that reorder text on a screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def to_text(raw: bytes) -> str:
    r"""Valid Unicode: a byte that is not part of UTF-8 becomes the four characters `\xNN`."""
    return raw.decode("utf-8", "backslashreplace")


def path_text(path: str) -> str:
    """`to_text` for a path, in which Python hides such bytes as lone surrogates."""
    return to_text(os.fsencode(path))


def printable(text: str) -> str:
    """`text` as one line that cannot steer a terminal or forge a log entry."""
    return _UNPRINTABLE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    code = ord(match.group())
    if 0xDC80 <= code <= 0xDCFF:  # a byte of a path that is not UTF-8
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
