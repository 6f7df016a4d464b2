"""Recognises a compressed stream by its first bytes, and picks its decoder."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import TypeAlias

from indexer.packages import decoders, xz, zstd
from indexer.packages.budget import Budget
from indexer.packages.stream import HEAD_SIZE, Chunk, Stream

# A compression is known by its decoder.
Compression: TypeAlias = Callable[[Stream, Budget], decoders.Decoded]

_BZIP2_MAGIC = re.compile(rb"BZh[1-9]")
# The format has no magic. These are the properties that every preset writes, a dictionary of whole
# 64 KiB units, and a size that is either unknown or below 1 TiB.
_LZMA_HEADER = re.compile(rb"\x5d\0\0(?!\0\0)..(\xff{8}|.{5}\0\0\0)", re.DOTALL)


def find_compression(head: bytes) -> Compression | None:
    """The compression of the stream that starts with `head`, if it has any."""
    if head.startswith(b"\x1f\x8b\x08"):
        return lambda source, _: decoders.decode_gzip(source)
    if head.startswith(xz.MAGIC):
        return lambda source, budget: xz.decode_xz(source, budget.threads, budget.memory)
    if head.startswith(zstd.MAGIC) or zstd.SKIPPABLE_MAGIC.match(head):
        return lambda source, budget: zstd.decode_zstd(source, budget.memory)
    if _BZIP2_MAGIC.match(head):
        return lambda source, _: decoders.decode_bzip2(source)
    if _LZMA_HEADER.match(head):
        return lambda source, budget: decoders.decode_lzma(source, budget.memory)
    return None


def decode(
    source: Stream, compression: Compression, budget: Budget
) -> Generator[Chunk, None, None]:
    """The content of `source`. Closing the result stops any threads that it started."""
    with closing(compression(source, budget)) as chunks:
        yield from budget.charged(chunks)


@contextmanager
def open_payload(source: Stream, budget: Budget) -> Iterator[Stream]:
    """A package's payload, compressed or not. Leaving the block verifies what was not read."""
    compression = find_compression(source.peek(HEAD_SIZE))
    if compression is None:
        yield source
    else:
        with closing(decode(source, compression, budget)) as chunks:
            payload = Stream(chunks)
            yield payload
            payload.drain()
    source.drain()
