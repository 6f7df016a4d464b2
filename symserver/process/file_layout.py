"""Turns offsets in the file that a process ran into offsets in the stored file of that build.

A build-id does not fix the layout. patchelf, for one, puts a page before a program's code and keeps
its id and its addresses, so the same offset then means another function.
"""

from collections.abc import Sequence
from typing import NamedTuple

from symserver.wire.crashes.segments import LinkedSegment

LAYOUT_MISMATCH = "layout_mismatch"
MISMATCH_HINT = (
    "The code was mapped from another place in the file than the stored executable has it, as after"
    " patchelf, and nothing shows how far it has moved: store the file that ran in its place."
)
PAGE_SIZES = (4 << 10, 16 << 10, 64 << 10)
# A program that cannot move is linked at least this high. Other files are linked from 0 on.
_LOWEST_FIXED_BASE = 1 << 16


class MappedCode(NamedTuple):
    """The part of a file that a process had mapped as code, with any split pieces joined."""

    offset: int
    size: int
    start: int | None  # its run-time address, if that is low enough to be the linked one too
    segment: LinkedSegment | None = None  # by the process's own headers, if the input has them

    def holds(self, offset: int) -> bool:
        return 0 <= offset - self.offset < self.size


# All the ways in which one module was mapped. It is empty if the input does not say.
Mapped = frozenset[MappedCode]
NOT_MAPPED: Mapped = frozenset()


def shifts_to(stored: Sequence[LinkedSegment], mapped: Mapped) -> dict[MappedCode, int | None]:
    """What to add to the offsets in each mapping, or None where that cannot be known."""
    return {code: _shift(stored, code) if stored else 0 for code in mapped}


def shift_at(shifts: dict[MappedCode, int | None], offset: int) -> int | None:
    """A profile mixes processes, which may have run files with different layouts from one path."""
    found = {shift for code, shift in shifts.items() if code.holds(offset)} or set(shifts.values())
    return None if len(found) > 1 else next(iter(found), 0)


def stored_twin(stored: Sequence[LinkedSegment], own: LinkedSegment) -> LinkedSegment | None:
    """The process's own segment, with the offset and address that the stored file gives its bytes.

    patchelf keeps addresses, but may trim the headers off a segment's start. prelink moves all the
    addresses, but keeps the sizes.
    """
    for each in stored:
        if own.address == each.address or own.address + own.size == each.address + each.size:
            return own._replace(offset=own.address - each.displacement)
    same_size = [each for each in stored if each.size == own.size]
    return same_size[0] if len(same_size) == 1 else None


def pages_of(offset: int, size: int, page: int) -> tuple[int, int]:
    """The start and end of the whole pages that a loader maps for these bytes of a file."""
    return offset - offset % page, offset + size + -(offset + size) % page


def _shift(stored: Sequence[LinkedSegment], code: MappedCode) -> int | None:
    if code.segment and (twin := stored_twin(stored, code.segment)):
        return twin.offset - code.segment.offset
    first, last = code.offset, code.offset + code.size
    pages = {
        page: [pages_of(each.offset, each.size, page) for each in stored]
        for page in PAGE_SIZES
        if not (first | last | (code.start or 0)) % page
    }
    if any((first, last) in each for each in pages.values()):
        return 0
    if (by_address := _shift_by_address(stored, code)) is not None:
        return by_address
    if not pages:
        return 0  # no kernel made this mapping, so its bounds say nothing about the file
    for segments in pages.values():
        if any(start <= first and last <= end for start, end in segments):
            return 0  # the rest may have been unmapped, or have lost its permission to run
        if moved := [start for start, end in segments if end - start == code.size]:
            return moved[0] - first if len(moved) == 1 else None
    # A loader first maps the whole image at once, and pprof joins a file's mappings.
    is_enclosed = any(first <= s.offset and s.offset + s.size <= last for s in stored)
    return 0 if is_enclosed else None


def _shift_by_address(stored: Sequence[LinkedSegment], code: MappedCode) -> int | None:
    """A program that cannot move runs at its linked addresses, wherever its file has the code."""
    if code.start is None:
        return None
    for each in stored:
        overlaps = code.start < each.address + each.size and each.address < code.start + code.size
        if overlaps and each.displacement >= _LOWEST_FIXED_BASE:
            return code.start - code.offset - each.displacement
    return None
