"""Compressed sections: SHF_COMPRESSED with zlib or zstd, and GNU's older `.zdebug_` form."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import zstandard
from isal import isal_zlib

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, SliceSource
from indexer.elf.file import SHF_COMPRESSED, ElfFile, Section

_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD = 1, 2
_CHUNK_SIZE = 1 << 20
ZlibError = cast(type[Exception], isal_zlib.error)  # isal's stubs wrongly type it as an instance


class Compressed(NamedTuple):
    name: str
    method: int
    size: int  # once inflated
    payload: ByteSource

    @property
    def is_zlib(self) -> bool:
        return self.method == _ELFCOMPRESS_ZLIB

    def inflate(self) -> Iterator[bytes]:
        """Yields the content in chunks, and raises unless they add up to exactly `size`."""
        decode = _zlib_chunks if self.is_zlib else _zstd_chunks
        total = 0
        try:
            for chunk in decode(self.payload):
                total += len(chunk)
                if total > self.size:
                    break
                yield chunk
        except (ZlibError, zstandard.ZstdError) as error:
            raise MalformedError(f"{self.name} cannot be decompressed: {error}") from error
        if total != self.size:
            raise MalformedError(f"{self.name} does not decompress to the size its header states")


def debug_section(elf: ElfFile, name: str) -> Section | None:
    """Finds a section such as `.debug_info`, also under its compressed name, `.zdebug_info`."""
    return elf.section(name) or elf.section(".z" + name[1:])


def compression_of(elf: ElfFile, section: Section) -> Compressed | None:
    stored = elf.stored(section)
    if section.flags & SHF_COMPRESSED:
        header = elf.layout("II4x", "I4xQ8x")
        header_size = header.size
        method, size = header.unpack(stored.read(0, header_size))
        if method not in (_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD):
            raise MalformedError(f"{section.name} uses the unknown compression method {method}")
    elif section.name.startswith(".zdebug_") and stored.read(0, 4) == b"ZLIB":
        header_size = 12
        method, size = _ELFCOMPRESS_ZLIB, int.from_bytes(stored.read(4, 8), "big")
    else:
        return None
    payload = SliceSource(stored, header_size, stored.size - header_size)
    return Compressed(section.name, method, size, payload)


def _zlib_chunks(payload: ByteSource) -> Iterator[bytes]:
    decoder = isal_zlib.decompressobj()
    for piece in payload.stream(0, payload.size):
        yield decoder.decompress(piece, _CHUNK_SIZE)
        while not decoder.eof and (
            chunk := decoder.decompress(decoder.unconsumed_tail, _CHUNK_SIZE)
        ):
            yield chunk
        if decoder.eof:
            return
    raise ZlibError("the stream is cut short")


class _Stream:
    def __init__(self, source: ByteSource) -> None:
        self._chunks = source.stream(0, source.size)

    def read(self, size: int) -> bytes:
        return bytes(next(self._chunks, b""))


def _zstd_chunks(payload: ByteSource) -> Iterator[bytes]:
    # lld compresses a section as many frames, one for each of its threads' shards.
    stream = _Stream(payload)
    reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)  # type: ignore[arg-type]
    while chunk := reader.read(_CHUNK_SIZE):
        yield chunk
