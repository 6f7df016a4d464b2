"""Decompresses a downloaded list of packages, of either kind of repository."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.packages.budget import Budget
from indexer.packages.compression import decode
from indexer.packages.lz4 import find_compression_or_lz4
from indexer.packages.stream import HEAD_SIZE, Chunk, InputFile, Stream


def decompressed(path: Path, limits: Limits) -> Iterator[Chunk]:
    with path.open("rb") as file:
        source = Stream(InputFile(file).chunks())
        if compression := find_compression_or_lz4(source.peek(HEAD_SIZE)):
            yield from decode(source, compression, Budget(limits, path.stat().st_size, threads=1))
        else:
            yield from source


def at_most(largest: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > largest:
            raise MalformedError(f"it unpacks to more than the {largest} bytes that were expected")
        yield chunk
