"""Recognises a compressed stream by its first bytes, and picks its decoder."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from enum import Enum, auto

from indexer.packages import decoders, xz, zstd
from indexer.packages.budget import Budget
from indexer.packages.stream import HEAD_SIZE, Chunk, Stream


class Compression(Enum):
    """A way to compress one stream."""

    GZIP = auto()
    BZIP2 = auto()
    LZMA = auto()
    XZ = auto()
    ZSTD = auto()


_BZIP2_MAGIC = re.compile(rb"BZh[1-9]")
# The format has no magic. These are the properties that every preset writes, a dictionary of whole
# 64 KiB units, and a size that is either unknown or below 1 TiB.
_LZMA_HEADER = re.compile(rb"\x5d\0\0(?!\0\0)..(\xff{8}|.{5}\0\0\0)", re.DOTALL)


def find_compression(head: bytes) -> Compression | None:
    """The compression of the stream that starts with `head`, if it has any."""
    if head.startswith(b"\x1f\x8b\x08"):
        return Compression.GZIP
    if head.startswith(xz.MAGIC):
        return Compression.XZ
    if head.startswith(zstd.MAGIC) or zstd.SKIPPABLE_MAGIC.match(head):
        return Compression.ZSTD
    if _BZIP2_MAGIC.match(head):
        return Compression.BZIP2
    if _LZMA_HEADER.match(head):
        return Compression.LZMA
    return None


def decode(
    source: Stream, compression: Compression, budget: Budget
) -> Generator[Chunk, None, None]:
    """The content of `source`. Closing the result stops any threads that it started."""
    with closing(_decoder(source, compression, budget)) as chunks:
        yield from budget.charged(chunks)


def _decoder(source: Stream, compression: Compression, budget: Budget) -> decoders.Decoded:
    match compression:
        case Compression.GZIP:
            return decoders.decode_gzip(source)
        case Compression.BZIP2:
            return decoders.decode_bzip2(source)
        case Compression.LZMA:
            return decoders.decode_lzma(source, budget.memory)
        case Compression.XZ:
            return xz.decode_xz(source, budget.threads, budget.memory)
        case Compression.ZSTD:
            return zstd.decode_zstd(source, budget.memory)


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
