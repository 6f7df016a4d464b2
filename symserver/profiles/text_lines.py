"""The lines of a text file, in whichever of Unicode's encodings a shell or an editor saved it."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO, cast

from indexer.base.text import detect_encoding, to_text

LONGEST_LINE = 1 << 16


def as_name(part: str) -> str:
    """Makes valid Unicode of text that may hold undecodable bytes as lone surrogates."""
    return to_text(part.encode("utf-8", "surrogateescape"))


def as_path(part: str) -> str:
    """Converts text from the input to the path that Python would open in this locale."""
    return os.fsdecode(part.encode("utf-8", "surrogateescape"))


def text_lines(stream: io.BufferedIOBase) -> Iterator[str]:
    """Yields each line, cut to its first LONGEST_LINE characters."""
    encoding = detect_encoding(stream.read(4))
    stream.seek(0)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    with io.TextIOWrapper(cast(BinaryIO, stream), encoding, errors) as text:
        starts_line = True
        while part := text.readline(LONGEST_LINE):
            if starts_line:
                yield part
            starts_line = part[-1] == "\n"
