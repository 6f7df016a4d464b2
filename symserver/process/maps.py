"""A copy of `/proc/PID/maps`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_ENTRY = re.compile(
    r"(?<![0-9a-f])([0-9a-f]{1,16})-([0-9a-f]{1,16})\s+([r-][w-][x-][ps])\s+([0-9a-f]{1,16})"
    r"\s+[0-9a-f]+:[0-9a-f]+\s+[0-9]+(?!\S)",
    re.IGNORECASE,
)


class MapEntry(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    path: str  # as the kernel wrote it: empty, `[heap]`, or perhaps ending in ` (deleted)`


def parse_maps(lines: Iterable[str]) -> list[MapEntry]:
    """In the order of the lines. Other lines are skipped, so `smaps` and logs are read too."""
    entries = []
    for line in lines:
        if match := _ENTRY.search(line):
            start, end, permissions, offset = match.groups()
            path = line[match.end() :].strip()
            entries.append(
                MapEntry(int(start, 16), int(end, 16), permissions.lower(), int(offset, 16), path)
            )
    return entries
