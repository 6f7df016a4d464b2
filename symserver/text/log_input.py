"""Turns a log's bytes into lines as they arrive, whatever its compression and its line ends."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.text import decode_chunks
from symserver.text.rewriter import split_lines

_MAGIC_SIZE = 6
# The decoders are slow to import, so they are asked only about a start that is not plain text.
_PLAIN_START = re.compile(rb"(?!BZh)[\t\n\r -~]*")
# A longer line comes in parts, so that input without line ends takes bounded memory.
_LONGEST_LINE = 64 << 20


class LogInput:
    """Reading stops at any damage to the compression. `damage` then says what it was."""

    def __init__(self, chunks: Iterable[bytes], limits: Limits) -> None:
        self.damage: str | None = None
        head, rest = _with_head(chunks)
        if not _PLAIN_START.fullmatch(head[:_MAGIC_SIZE]):
            head, rest = _with_head(self._decompressed(head, rest, limits))
        self.chunks = rest
        # UTF-8's mark is no part of the lines, so whoever copies the log must write it first.
        self.byte_order_mark = codecs.BOM_UTF8 if head.startswith(codecs.BOM_UTF8) else b""

    def batches(self) -> Iterator[list[str]]:
        """Yields the lines that each read has completed. They keep their ends."""
        pending: list[str] = []
        size, has_crlf = 0, False
        for text in decode_chunks(self.chunks):
            pending.append(text)
            size += len(text)
            if size < _LONGEST_LINE and not any(end in text for end in "\n\r\0"):
                continue
            text = "".join(pending)
            # A CR at the very end is half of a CRLF only in a log whose last line ended so.
            if (line_feed := text.rfind("\n")) >= 0:
                has_crlf = text.endswith("\r", 0, line_feed)
            last_cr = text.rfind("\r", 0, len(text) - has_crlf)
            complete = max(line_feed, last_cr, text.rfind("\0")) + 1
            if size - complete >= _LONGEST_LINE:
                complete = size
            if complete:
                yield split_lines(text[:complete])
            pending, size = [text[complete:]], len(text[complete:])
        if size:
            yield split_lines("".join(pending))

    def _decompressed(
        self, head: bytes, chunks: Iterator[bytes], limits: Limits
    ) -> Iterator[bytes]:
        from indexer.packages.budget import Budget
        from indexer.packages.compression import find_compression
        from indexer.packages.stream import ArrivingStream

        if (decode := find_compression(head)) is None:
            yield from chunks
            return
        try:
            yield from filter(None, decode(ArrivingStream(chunks), Budget(limits, 0, threads=1)))
        except MalformedError as error:
            self.damage = f"{error}; only the text before that was read"


def _with_head(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Gives enough of the start to know a format by, and all the chunks."""
    rest, head = iter(chunks), b""
    for chunk in rest:
        head += chunk
        if len(head) >= _MAGIC_SIZE or head.endswith((b"\n", b"\r")):
            break
    return head, itertools.chain([head], rest)
