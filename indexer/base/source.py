"""Random access to bytes that may be compressed, remote or too large for memory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from indexer.base.errors import MalformedError

Bytes: TypeAlias = bytes | bytearray | memoryview


class RangeReader(Protocol):
    """Reads stored bytes without decompressing them. Each call is a request to a disk or bucket."""

    size: int
    version: str  # changes when the bytes are written to

    def read(self, offset: int, length: int) -> bytes:
        """Returns `length` bytes, or fewer if the end comes first."""

    def forget(self) -> None:
        """Drops any cached copy. It is called when the bytes turn out to be damaged."""

    def close(self) -> None: ...


class FileReader:
    """A RangeReader on a local file. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str] | int) -> None:
        self.file = open(path, "rb", buffering=0)  # noqa: SIM115 - closed by close()
        status = os.fstat(self.file.fileno())
        self.size = status.st_size
        self.version = f"{status.st_ino}:{status.st_ctime_ns}"

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self.file.fileno(), length, offset)

    def forget(self) -> None:
        pass

    def close(self) -> None:
        self.file.close()


class ByteSource(ABC):
    """Content that is produced a page at a time, so that a parser pays for what it touches."""

    size: int

    @abstractmethod
    def page(self, offset: int) -> tuple[int, memoryview]:
        """The start and content of the page that holds `offset`, which is below `size`."""

    def chunks(self, offset: int, length: int) -> Iterator[memoryview]:
        end = offset + length
        self.check_range(offset, length)
        while offset < end:
            start, data = self.page(offset)
            chunk = data[offset - start : end - start]
            offset += len(chunk)
            yield chunk

    def stream(self, offset: int, length: int) -> Iterator[memoryview]:
        """Like `chunks`, for bytes that are read only once and so are not worth caching."""
        return self.chunks(offset, length)

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self.chunks(offset, length))

    def check_range(self, offset: int, length: int) -> None:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise MalformedError(
                f"{length} bytes at offset {offset:#x} lie past the end, at {self.size:#x}"
            )


class MemorySource(ByteSource):
    def __init__(self, data: Bytes) -> None:
        self._data = memoryview(data)
        self.size = len(data)

    def page(self, offset: int) -> tuple[int, memoryview]:
        return 0, self._data


class ReaderSource(ByteSource):
    """An uncompressed file. Nothing is cached, so it suits a few small reads, as of headers."""

    _PAGE_SIZE = 16 * 1024

    def __init__(self, reader: RangeReader) -> None:
        self._reader = reader
        self.size = reader.size

    def page(self, offset: int) -> tuple[int, memoryview]:
        data = self._reader.read(offset, self._PAGE_SIZE)
        if not data:
            raise MalformedError("the file shrank while it was read")
        return offset, memoryview(data)


class SliceSource(ByteSource):
    """A part of another source, with offsets counted from the part's start."""

    def __init__(self, whole: ByteSource, offset: int, size: int) -> None:
        whole.check_range(offset, size)
        self._whole = whole
        self._offset = offset
        self.size = size

    def page(self, offset: int) -> tuple[int, memoryview]:
        start, data = self._whole.page(self._offset + offset)
        start -= self._offset
        return max(start, 0), data[max(-start, 0) : self.size - start]

    def stream(self, offset: int, length: int) -> Iterator[memoryview]:
        self.check_range(offset, length)
        return self._whole.stream(self._offset + offset, length)


class LazySource(ByteSource):
    """A source of known size that is costly to make, and so is made on the first read."""

    def __init__(self, size: int, make: Callable[[], ByteSource]) -> None:
        self.size = size
        self._make = make
        self._made: ByteSource | None = None

    def force(self) -> ByteSource:
        if self._made is None:
            self._made = self._make()
        return self._made

    def page(self, offset: int) -> tuple[int, memoryview]:
        return self.force().page(offset)


EMPTY = MemorySource(b"")
