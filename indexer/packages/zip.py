"""Reads zip archives, zip64 included. Numbers are little-endian.

    archive       members, the central directory, [zip64 end record and locator], the end record
    member        a local header, name, extra fields, data
    directory     per member: a header with its method, CRC32, sizes and offset, then its name,
                  extra fields and comment
    extra field   id:2 size:2 data
    end record    locates the directory; a comment of up to 64 KiB may follow

Only the directory is sure to have the sizes, so a zip must be seekable. zipfile will not do: it
keeps the whole directory, and expands bzip2 and lzma data without a bound.
"""

import calendar
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from isal import isal_zlib

from indexer.base.errors import MalformedError
from indexer.packages import decoders, xz, zstd
from indexer.packages.budget import Budget
from indexer.packages.entry import ArchiveEntry, UnreadableEntry, normalize_name
from indexer.packages.stream import Chunk, InputFile, Stream

_LOCAL_MAGIC = b"PK\3\4"
_DIRECTORY_MAGIC = b"PK\1\2"
_END_MAGIC = b"PK\5\6"
_END64_MAGIC = b"PK\6\6"
_LOCATOR_MAGIC = b"PK\6\7"
# An empty archive is only an end record.
MAGICS = (_LOCAL_MAGIC, _END_MAGIC)

_WHAT = "zip archive"
_LOCAL = struct.Struct("<4s22xHH")
_DIRECTORY = struct.Struct("<4sxB2x4H3I3H4xII")
_END = struct.Struct("<4sH6xII2x")
_END64 = struct.Struct("<4s36xQQ")
_LOCATOR = struct.Struct("<4s4xQ4x")
_MAX_COMMENT_SIZE = 0xFFFF

_ZIP64_FIELD = 0x0001
_TIMESTAMP_FIELD = 0x5455
_IN_ZIP64_FIELD = 0xFFFFFFFF
# Unix and macOS. The attributes of other systems hold no file type.
_UNIX_HOSTS = (3, 19)
_ENCRYPTED_FLAG = 1
_LZMA_END_MARKER_FLAG = 2


@dataclass(frozen=True)
class _DirectoryRecord:
    """A member, as the directory describes it."""

    name: bytes
    is_regular: bool
    flags: int
    method: int
    mtime: int
    crc: int
    size: int
    stored_size: int
    offset: int


def read_zip(file: InputFile, budget: Budget) -> Iterator[ArchiveEntry | UnreadableEntry]:
    """The regular files of the archive. One that nobody reads is not decompressed."""
    file_size = file.file.seek(0, os.SEEK_END)
    start, end = _find_directory(file, file_size)
    directory = Stream(file.span(start, end))
    unclaimed = start
    while directory.peek(1):
        record = _read_record(directory)
        budget.add_member(len(record.name))
        # Members that share their data let a small archive expand quadratically.
        unclaimed -= _LOCAL.size + record.stored_size
        if unclaimed < 0 or record.offset >= start:
            raise _damaged("its members overlap")
        if not record.is_regular:
            continue
        name = normalize_name(record.name)
        if record.flags & _ENCRYPTED_FLAG:
            yield UnreadableEntry(name, MalformedError("zip member is encrypted"))
        elif record.method not in _METHODS:
            cause = f"zip member uses compression method {record.method}, which is not supported"
            yield UnreadableEntry(name, MalformedError(cause))
        else:
            yield ArchiveEntry(name, record.mtime, record.size, _content(file, record, budget))
    file.reached(file_size)


def _find_directory(file: InputFile, file_size: int) -> tuple[int, int]:
    tail_start = max(0, file_size - _MAX_COMMENT_SIZE - _END.size - _LOCATOR.size)
    tail = b"".join(file.span(tail_start, file_size))
    found = _find_end_record(tail)
    if found < 0:
        raise MalformedError(f"{_WHAT} is cut short: it has no central directory")
    _, disk, size, start = _END.unpack_from(tail, found)
    end = tail_start + found
    if found >= _LOCATOR.size and tail.startswith(_LOCATOR_MAGIC, found - _LOCATOR.size):
        end = min(end, _LOCATOR.unpack_from(tail, found - _LOCATOR.size)[1])
        magic, size, start = _END64.unpack(_read_at(file, end, _END64.size))
        if magic != _END64_MAGIC:
            raise _damaged("its zip64 end record is missing")
    elif disk:
        raise MalformedError(f"{_WHAT} is one part of a split archive")
    if start + size != end:
        raise _damaged("its central directory is misplaced")
    return start, end


def _find_end_record(tail: bytes) -> int:
    """Finds the end record. A comment may contain its magic number too, so the record whose comment
    ends exactly at the end of the file is preferred, and otherwise the last one."""
    last = at = tail.rfind(_END_MAGIC, 0, max(0, len(tail) - _END.size + len(_END_MAGIC)))
    while at >= 0:
        end = at + _END.size
        if end + int.from_bytes(tail[end - 2 : end], "little") == len(tail):
            return at
        at = tail.rfind(_END_MAGIC, 0, at)
    return last


def _read_at(file: InputFile, start: int, size: int) -> bytes:
    return Stream(file.span(start, start + size)).read(size, _WHAT)


def _read_record(directory: Stream) -> _DirectoryRecord:
    magic, host, flags, method, time, date, crc, stored_size, size, *lengths, attributes, offset = (
        _DIRECTORY.unpack(directory.read(_DIRECTORY.size, _WHAT))
    )
    if magic != _DIRECTORY_MAGIC:
        raise _damaged("its central directory is invalid")
    name, extra, _comment = (directory.read(length, _WHAT) for length in lengths)
    fields = dict(_extra_fields(extra))
    wide = Stream([fields.get(_ZIP64_FIELD, b"")])
    size, stored_size, offset = (
        int.from_bytes(wide.read(8, "zip64 field"), "little") if value == _IN_ZIP64_FIELD else value
        for value in (size, stored_size, offset)
    )
    mode = attributes >> 16 if host in _UNIX_HOSTS else 0
    is_regular = stat.S_IFMT(mode) in (0, stat.S_IFREG) and not name.endswith(b"/")
    mtime = _mtime(fields.get(_TIMESTAMP_FIELD, b""), date, time)
    return _DirectoryRecord(name, is_regular, flags, method, mtime, crc, size, stored_size, offset)


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start + 4 <= len(extra):
        field_id, size = struct.unpack_from("<HH", extra, start)
        yield field_id, extra[start + 4 : start + 4 + size]
        start += 4 + size


def _mtime(timestamp: bytes, date: int, time: int) -> int:
    if len(timestamp) >= 5 and timestamp[0] & 1:
        return int.from_bytes(timestamp[1:5], "little")
    # An MS-DOS time names no zone. Taking it as UTC gives every host the same answer.
    year, month, day = 1980 + (date >> 9), min(max(date >> 5 & 15, 1), 12), date & 31
    return calendar.timegm((year, month, day, time >> 11, time >> 5 & 63, (time & 31) * 2))


def _content(file: InputFile, record: _DirectoryRecord, budget: Budget) -> Iterator[Chunk]:
    header = _read_at(file, record.offset, _LOCAL.size)
    magic, name_size, extra_size = _LOCAL.unpack(header)
    if magic != _LOCAL_MAGIC:
        raise _damaged("a member's header is missing")
    start = record.offset + _LOCAL.size + name_size + extra_size
    stored = Stream(file.span(start, start + record.stored_size, report=True))
    size = crc = 0
    chunks = _METHODS[record.method](stored, record, budget.memory) if record.stored_size else ()
    for chunk in budget.charged(chunks):
        size += len(chunk)
        if size > record.size:
            break
        crc = isal_zlib.crc32(chunk, crc)
        yield chunk
    if (size, crc) != (record.size, record.crc):
        raise _damaged(f"{normalize_name(record.name)!r} fails its checksum")


def _decode_lzma(stored: Stream, record: _DirectoryRecord, memory: int) -> Iterable[Chunk]:
    """Turn zip's header (version:2 length:2 properties:5) into an .lzma file's."""
    properties = stored.read(9, _WHAT)[4:]
    size = b"\xff" * 8 if record.flags & _LZMA_END_MARKER_FLAG else struct.pack("<Q", record.size)
    stored.unread(properties + size)
    return decoders.decode_lzma(stored, memory)


_METHODS: dict[int, Callable[[Stream, _DirectoryRecord, int], Iterable[Chunk]]] = {
    0: lambda stored, *_: stored,
    8: lambda stored, *_: decoders.decode_deflate(stored),
    12: lambda stored, *_: decoders.decode_bzip2(stored),
    14: _decode_lzma,
    93: lambda stored, _, memory: zstd.decode_zstd(stored, memory),
    95: lambda stored, _, memory: xz.decode_xz(stored, 1, memory),
}


def _damaged(cause: str) -> MalformedError:
    return MalformedError(f"{_WHAT} is damaged: {cause}")
