"""Reads the cpio archive inside an rpm.

    newc      '070701' or '070702', 13 fields of 8 hex digits, the name, padding, data, padding
    stripped  '07070X', 8 hex digits that index the rpm header's file lists, padding, data, padding

Padding is to 4 bytes, and a newc member named TRAILER!!! ends the archive. rpm writes the stripped
form when a file reaches 4 GiB, which newc's size field cannot hold. Of several hard links to one
file, only the last carries the data.
"""

import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from indexer.base.errors import MalformedError
from indexer.packages.budget import Budget
from indexer.packages.entry import ArchiveEntry, normalize_name
from indexer.packages.stream import Stream

_WHAT = "rpm payload"
_HEX_DIGITS = re.compile(rb"[0-9a-fA-F]+")
_MAX_NAME_SIZE = 1 << 16


@dataclass(frozen=True)
class CpioHeader:
    """What is known of a member before its data."""

    name: bytes
    mode: int
    mtime: int
    stored_size: int
    is_hard_linked: bool


def read_cpio(
    source: Stream, find_header: Callable[[int], CpioHeader], budget: Budget
) -> Iterator[ArchiveEntry]:
    """The regular files of the archive. `find_header` resolves a stripped member's index."""
    while header := _read_header(source, find_header):
        _align(source)
        size = header.stored_size
        budget.add_member(len(header.name), size)
        end = source.position + size
        if stat.S_ISREG(header.mode) and (size or not header.is_hard_linked):
            yield ArchiveEntry(
                normalize_name(header.name), header.mtime, size, source.take(size, _WHAT)
            )
        source.skip_to(end, _WHAT)
        _align(source)


def _read_header(source: Stream, find_header: Callable[[int], CpioHeader]) -> CpioHeader | None:
    magic = source.read(6, _WHAT)
    if magic == b"07070X":
        return find_header(_read_fields(source, 1)[0])
    if magic not in (b"070701", b"070702"):
        raise MalformedError(f"{_WHAT} is damaged, or is not a cpio archive")
    _, mode, _, _, links, mtime, size, _, _, _, _, name_size, _ = _read_fields(source, 13)
    if name_size > _MAX_NAME_SIZE:
        raise MalformedError(f"{_WHAT} is damaged: a name takes {name_size} bytes")
    name = source.read(name_size, _WHAT).rstrip(b"\0")
    return None if name == b"TRAILER!!!" else CpioHeader(name, mode, mtime, size, links > 1)


def _read_fields(source: Stream, count: int) -> list[int]:
    digits = source.read(8 * count, _WHAT)
    if not _HEX_DIGITS.fullmatch(digits):
        raise MalformedError(f"{_WHAT} is damaged: a cpio header is invalid")
    return [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]


def _align(source: Stream) -> None:
    source.read(-source.position % 4, _WHAT)
