"""Text as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a BOM."""

import codecs
import io
from collections.abc import Iterator

from indexer.base.text import detect_encoding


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
