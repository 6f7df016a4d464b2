"""Decompresses an HTTP body into a file, and refuses one that grows past a limit."""

import zlib
from collections.abc import Callable
from typing import BinaryIO, Protocol

import zstandard

from indexer.base.errors import LimitError, MalformedError

ACCEPTED = "zstd, gzip"
# zstandard cannot limit its output, so it is fed in steps that expand to at most 16 MiB each.
_ZSTD_STEP, _ZLIB_STEP = 512, 16 * 1024
_LARGEST_WINDOW = 8 << 20  # RFC 9659


class _Frame(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /) -> bytes: ...


def _gzip(head: bytes) -> _Frame:
    return zlib.decompressobj(16 + zlib.MAX_WBITS)


def _deflate(head: bytes) -> _Frame:
    """Some senders leave out the zlib header. If it is there, its low four bits are 8."""
    return zlib.decompressobj(zlib.MAX_WBITS if head[0] & 0xF == 8 else -zlib.MAX_WBITS)


CODINGS = ("identity", "gzip", "x-gzip", "deflate", "zstd")


def _frame_starter(coding: str) -> Callable[[bytes], _Frame] | None:
    if coding == "zstd":
        decompressor = zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW)
        return lambda head: decompressor.decompressobj()
    return {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate}.get(coding)


class BodyWriter:
    def __init__(self, file: BinaryIO, coding: str, limit: int, limit_name: str) -> None:
        if coding not in CODINGS:
            raise MalformedError("it has a Content-Encoding that was not asked for")
        self.size = 0
        self.is_encoded = coding != "identity"
        self._received = 0
        self._file = file
        self._limit = limit
        self._limit_name = limit_name
        self._step = _ZSTD_STEP if coding == "zstd" else _ZLIB_STEP
        self._start_frame = _frame_starter(coding)
        self._frame: _Frame | None = None

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise LimitError(f"it is larger than {self._limit_name}, {self._limit} bytes")

    def write(self, data: bytes) -> None:
        self._received += len(data)
        # The input is limited too, because an endless stream may decompress to nothing.
        self.check_size(self._received)
        if self._start_frame is None:
            self._put(data)
            return
        for start in range(0, len(data), self._step):
            rest = data[start : start + self._step]
            while rest:
                frame = self._frame or self._start_frame(rest)
                try:
                    self._put(frame.decompress(rest))
                except (zlib.error, zstandard.ZstdError) as error:
                    if "too much memory" in str(error):
                        raise MalformedError("its zstd window is larger than 8 MiB") from None
                    raise MalformedError("its compression is damaged") from None
                self._frame, rest = (None, frame.unused_data) if frame.eof else (frame, b"")

    def finish(self) -> None:
        if self._frame is not None:
            raise MalformedError("it is cut short")

    def _put(self, data: bytes) -> None:
        self.size += len(data)
        self.check_size(self.size)
        self._file.write(data)
