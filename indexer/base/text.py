"""Bytes from binaries, file systems and editors, made safe to show."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator

# C0 and C1 controls, DEL, the line separators, and the marks that reorder text on a screen.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def detect_encoding(head: bytes) -> str:
    """Guesses a text file's encoding from its byte order mark, or else from its zero bytes."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if re.match(rb"[^\0]\0[^\0]\0", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"\0[^\0]\0[^\0]", head) else "utf-8"


def arriving_chunks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    while chunk := stream.read1(1 << 20):
        yield chunk


def decode_chunks(chunks: Iterator[bytes]) -> Iterator[str]:
    """Decodes text as it arrives. Bytes that are not valid in UTF-8 become lone surrogates."""
    head = next(chunks, b"")
    while len(head) < 4 and not head.endswith(b"\n") and (more := next(chunks, b"")):
        head += more
    encoding = detect_encoding(head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return codecs.iterdecode(itertools.chain([head], chunks), encoding, errors)


def arriving_lines(stream: io.BufferedIOBase) -> Iterator[list[str]]:
    """Yields whole lines as soon as they arrive, since their writer may wait for an answer."""
    rest = ""
    for text in decode_chunks(arriving_chunks(stream)):
        rest += text
        # A CR at the very end may be the first half of a CRLF.
        complete = max(rest.rfind("\n"), rest.rfind("\r", 0, -1)) + 1
        if complete:
            yield io.StringIO(rest[:complete], newline="").readlines()
            rest = rest[complete:]
    if rest:
        yield [rest]


def to_text(raw: bytes) -> str:
    r"""Decodes UTF-8. A byte that is not valid there becomes the four characters `\xNN`."""
    return raw.decode("utf-8", "backslashreplace")


def path_text(path: str) -> str:
    """Like `to_text`, for a path or a log, whose invalid bytes Python keeps as lone surrogates."""
    return path if path.isascii() else to_text(path.encode("utf-8", "surrogateescape"))


def printable(text: str) -> str:
    """Escapes control characters, so that the text cannot steer a terminal or forge a log line."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, _escape, text)


def _escape(match: re.Match[str]) -> str:
    code = ord(match.group())
    if 0xDC80 <= code <= 0xDCFF:  # a byte of a path that is not UTF-8
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
