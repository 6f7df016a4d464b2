"""All that unwinding needs of one build, as a blob that can be sent to where the stack is.

The blob is MessagePack. It may come from another machine, so its reader checks everything in it.
"""

import functools
import struct
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import Annotated, Literal, TypeAlias

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.source import Bytes
from indexer.dwarf.cfi.entries import Fde, FrameSection
from indexer.tables.unwinding.go_frames import GoFrames

VERSION = 1
_INDEX_ENTRY = struct.Struct("<QQ")
_Unsigned: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]


class CodeSegment(msgspec.Struct, array_like=True):
    offset: _Unsigned
    address: _Unsigned
    size: _Unsigned


class IndexedSection(msgspec.Struct):
    address: _Unsigned | None  # None for .debug_frame
    data: bytes
    index: bytes  # each FDE's first pc and its offset in `data`, sorted


class CallFrameInfo(msgspec.Struct, kw_only=True):
    version: int = VERSION
    machine: int = 0
    word_size: Literal[4, 8] = 8
    # File offsets can be turned into addresses only with the executable's segments.
    has_executable: bool = False
    segments: list[CodeSegment] = []
    sections: list[IndexedSection] = []
    # The names of the processor's signal trampolines and routines, by their addresses.
    known_code: dict[_Unsigned, str] | msgspec.UnsetType = msgspec.UNSET
    is_damaged: bool = False  # if so, an address may have lost its FDE
    # Only Go programs have this field, and clients that do not know it pass over it.
    go: GoFrames | msgspec.UnsetType = msgspec.UNSET


class _Versioned(msgspec.Struct):
    version: int


def encode_index(entries: Iterable[tuple[int, int]]) -> bytes:
    return b"".join(_INDEX_ENTRY.pack(*entry) for entry in sorted(entries))


def encode(info: CallFrameInfo) -> bytes:
    return msgspec.msgpack.encode(info)


def decode(blob: Bytes) -> CallFrameInfo:
    try:
        version = msgspec.msgpack.decode(blob, type=_Versioned).version
        if version != VERSION:
            raise MalformedError(f"the unwind data has version {version}, not {VERSION}")
        return msgspec.msgpack.decode(blob, type=CallFrameInfo)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(f"the unwind data is damaged: {error}") from None


class CallFrameTable:
    def __init__(self, info: CallFrameInfo) -> None:
        self.info = info
        self.known_code = {} if info.known_code is msgspec.UNSET else info.known_code
        self._sections = [_SearchedSection(section, info.word_size) for section in info.sections]

    def address_of(self, file_offset: int) -> int | None:
        """Returns None for an offset that is in no segment of code."""
        for segment in self.info.segments:
            if 0 <= file_offset - segment.offset < segment.size:
                return segment.address + file_offset - segment.offset
        return None

    def find(self, address: int) -> tuple[FrameSection, Fde] | None:
        for section in self._sections:
            if fde := section.find(address):
                return section.entries, fde
        if self.info.is_damaged:
            raise MalformedError("the call frame information is damaged")
        return None


class _SearchedSection:
    def __init__(self, section: IndexedSection, word_size: int) -> None:
        self.entries = FrameSection(section.data, section.address, word_size)
        self._fde_at = functools.cache(self.entries.fde_at)
        size = len(section.index)
        index = array("Q", section.index[: size - size % _INDEX_ENTRY.size])
        if sys.byteorder == "big":
            index.byteswap()
        self._starts, self._offsets = index[::2], index[1::2]

    def find(self, address: int) -> Fde | None:
        """Tries the FDEs with the nearest start at or below `address`.

        There can be several, because an empty function starts where the next one does.
        """
        starts = self._starts
        nearest = bisect_right(starts, address) - 1
        for position in range(nearest, -1, -1):
            if starts[position] != starts[nearest]:
                break
            fde = self._fde_at(self._offsets[position])
            if fde and fde.start <= address < fde.end:
                return fde
        return None
