"""Text as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a BOM."""

import codecs
import io
import re
from collections.abc import Iterator

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def detect_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if re.match(rb"[^\0]\0[^\0]\0", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"\0[^\0]\0[^\0]", head) else "utf-8"


def arriving_lines(stream: io.BufferedIOBase) -> Iterator[list[str]]:
    """Whole lines with their ends, as many as have arrived: a pipe may be waiting for an answer."""
    data = stream.read1(1 << 20)
    while len(data) < 4 and not data.endswith(b"\n") and (more := stream.read1(1 << 20)):
        data += more
    encoding = detect_encoding(data)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    rest = ""
    while data:
        rest += decoder.decode(data)
        # A CR at the very end may be the first half of a CRLF.
        complete = max(rest.rfind("\n"), rest.rfind("\r", 0, -1)) + 1
        if complete:
            yield io.StringIO(rest[:complete], newline="").readlines()
            rest = rest[complete:]
        data = stream.read1(1 << 20)
    if rest := rest + decoder.decode(b"", final=True):
        yield [rest]
