"""Writes a response's body without its Content-Encoding, up to a limit."""

import zlib
from collections.abc import Callable
from typing import BinaryIO, Protocol

import zstandard

from indexer.base.errors import LimitError, MalformedError

ACCEPTED = "zstd, gzip"
# zstandard cannot limit its output, but this much input makes no more than 16 MiB.
_STEP = 512


class _Frame(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /) -> bytes: ...


class BodyWriter:
    def __init__(self, file: BinaryIO, coding: str, limit: int, limit_name: str) -> None:
        self.size = 0
        self._received = 0
        self._file = file
        self._limit = limit
        self._limit_name = limit_name
        codings: dict[str, Callable[[], _Frame] | None] = {
            "identity": None,
            "zstd": zstandard.ZstdDecompressor().decompressobj,
            "gzip": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
        }
        if coding not in codings:
            raise MalformedError("it has a Content-Encoding that was not asked for")
        self._start_frame = codings[coding]
        self._frame: _Frame | None = None

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise LimitError(f"it is larger than {self._limit_name}, {self._limit} bytes")

    def write(self, data: bytes) -> None:
        self._received += len(data)
        self.check_size(self._received)  # endless input may also decode to nothing
        if self._start_frame is None:
            self._put(data)
            return
        for start in range(0, len(data), _STEP):
            rest = data[start : start + _STEP]
            while rest:
                frame = self._frame or self._start_frame()
                try:
                    self._put(frame.decompress(rest))
                except (zlib.error, zstandard.ZstdError):
                    raise MalformedError("its compression is damaged") from None
                self._frame, rest = (None, frame.unused_data) if frame.eof else (frame, b"")

    def finish(self) -> None:
        if self._frame is not None:
            raise MalformedError("it is cut short")

    def _put(self, data: bytes) -> None:
        self.size += len(data)
        self.check_size(self.size)
        self._file.write(data)
