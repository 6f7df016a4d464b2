"""Gives random access to a core that is compressed, or that comes through a pipe."""

import os
import tempfile
from collections.abc import Iterator
from typing import IO, BinaryIO

import zstandard

from indexer.base.errors import Error, LimitError, MalformedError, os_cause, store_write_error
from indexer.base.limits import Limits
from indexer.base.source import ByteSource
from indexer.packages.budget import Budget
from indexer.packages.lz4 import find_compression_or_lz4
from indexer.packages.stream import HEAD_SIZE, Chunk, CutShortError, InputFile, Stream
from symserver.cores.dump import check_magic

_PIECE_SIZE = 256 * 1024
_ZEROS = bytes(_PIECE_SIZE)


def _decompressed(source: Stream, limits: Limits) -> Iterator[Chunk]:
    if decode := find_compression_or_lz4(source.peek(HEAD_SIZE)):
        # With more threads, xz would lose the blocks before a cut that it was still decoding.
        return decode(source, Budget(limits, 0, threads=1))
    return iter(source)


class SpooledCore(ByteSource):
    """Copies a stream to a temporary file, in compressed pieces that can each be read alone.

    The store's seekable format would do, but it compresses zeros, which most of a large core is.
    """

    def __init__(
        self, file: BinaryIO, spool: IO[bytes], limits: Limits, max_upload_size: int | None
    ) -> None:
        """`max_upload_size` is None unless this is a server, to which the core was sent."""
        self._spool = spool
        self._is_upload = max_upload_size is not None
        self._ends = [0]
        self._latest = (-1, b"")
        self.size = 0
        self.cut_short: str | None = None  # says which compression ended too soon, if one did
        compressor = zstandard.ZstdCompressor(level=1)
        chunks = _decompressed(Stream(InputFile(file).chunks()), limits)
        content = Stream(self._up_to_any_cut(chunks))
        while piece := content.read_up_to(_PIECE_SIZE):
            if not self.size:
                check_magic(piece)
            self.size += len(piece)
            if max_upload_size and self.size > max_upload_size:
                raise LimitError(
                    f"decompressed, it is larger than max_upload_size, {max_upload_size} bytes"
                )
            packed = b"" if piece == _ZEROS else compressor.compress(piece)
            self._write(packed)
            self._ends.append(self._ends[-1] + len(packed))

    def _up_to_any_cut(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """What precedes a cut is right. Other damage may show only at a checksum long after it,
        so then none of the content can be trusted."""
        try:
            yield from chunks
        except CutShortError as error:
            self.cut_short = str(error)
        except MalformedError as error:
            raise MalformedError(f"it cannot be decompressed: {error}") from None

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._spool.write(data) :]
        except OSError as error:
            if self._is_upload:
                raise store_write_error(error) from None
            place = tempfile.gettempdir()
            raise Error(f"cannot write to {place}: {os_cause(error)}; set TMPDIR") from None

    def page(self, offset: int) -> tuple[int, memoryview]:
        number = offset // _PIECE_SIZE
        if self._latest[0] != number:
            start, end = self._ends[number : number + 2]
            packed = os.pread(self._spool.fileno(), end - start, start)
            self._latest = number, zstandard.decompress(packed) if packed else _ZEROS
        return number * _PIECE_SIZE, memoryview(self._latest[1])
