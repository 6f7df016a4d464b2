"""Drives the decompressors that share the standard library's interface, in bounded memory."""

import bz2
import lzma
from collections.abc import Callable, Generator
from typing import Protocol, TypeAlias, cast

from isal import igzip_lib

from indexer.base.errors import LimitError, MalformedError
from indexer.base.workers.worker import memory_refusal
from indexer.packages.stream import CHUNK_SIZE, HEAD_SIZE, Stream, cut_short

Decoded: TypeAlias = Generator[bytes, None, None]

_INPUT_SIZE = 1 << 17
# bz2 raises OSError for bad data. isal's type stubs declare its error as an instance.
_DATA_ERRORS = (lzma.LZMAError, OSError, cast(type[Exception], igzip_lib.IsalError))


class Decompressor(Protocol):
    """The interface of `lzma.LZMADecompressor`."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes | None: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


def decompress_some(decompressor: Decompressor, data: bytes, most: int, what: str) -> bytes:
    """One step of `decompressor`, with its errors turned into ours."""
    try:
        return decompressor.decompress(data, most)
    except _DATA_ERRORS as error:
        if "Memory usage limit" in str(error):  # An LZMA header can ask for a 4 GiB dictionary.
            raise out_of_memory(what) from error
        raise MalformedError(f"{what} is damaged: {error}") from error
    except MemoryError as error:
        raise LimitError(f"{what} {memory_refusal()}") from error


def out_of_memory(what: str) -> LimitError:
    return LimitError(f"{what} needs more memory than max_worker_memory allows")


def decode_one(source: Stream, decompressor: Decompressor, what: str) -> Decoded:
    """Decode one compressed stream, and leave `source` just after it."""
    # The first step is small, because callers often read only the first bytes.
    most = HEAD_SIZE
    while not decompressor.eof:
        hungry = decompressor.needs_input
        data = source.read_up_to(_INPUT_SIZE) if hungry else b""
        if output := decompress_some(decompressor, data, most, what):
            yield output
            most = CHUNK_SIZE
        elif hungry and not data and not decompressor.eof:
            raise cut_short(what)
    source.unread(decompressor.unused_data or b"")


def decode_all(source: Stream, new_decompressor: Callable[[], Decompressor], what: str) -> Decoded:
    """Decode streams laid end to end, as pigz and pbzip2 write them.

    Only zeros may follow: other trailing bytes could be a stream whose magic is damaged.
    """
    while True:
        yield from decode_one(source, new_decompressor(), what)
        source.skip_zeros()
        if not source.peek(1):
            return
        yield b""  # an empty chunk, so that the budget is charged for empty streams too


def decode_gzip(source: Stream) -> Decoded:
    """Decode a gzip file."""
    return decode_all(
        source, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), "gzip stream"
    )


def decode_deflate(source: Stream) -> Decoded:
    """Decode deflate data that has no header."""
    decompressor = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
    return decode_one(source, decompressor, "deflate stream")


def decode_bzip2(source: Stream) -> Decoded:
    """Decode a bzip2 file."""
    return decode_all(source, bz2.BZ2Decompressor, "bzip2 stream")


def decode_lzma(source: Stream, memory: int) -> Decoded:
    """Decode the .lzma format that came before xz. It has no checksum."""
    return decode_all(
        source, lambda: lzma.LZMADecompressor(lzma.FORMAT_ALONE, memory), "lzma stream"
    )
