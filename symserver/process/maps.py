"""Reads a copy of `/proc/PID/maps`."""

import re
from collections.abc import Iterable

from symserver.process.model import ProcessMapping, listed_mapping

_ENTRY = re.compile(
    r"(?<![0-9a-f])([0-9a-f]{1,16})-([0-9a-f]{1,16})\s+([r-][w-][x-][ps])\s+([0-9a-f]{1,16})"
    r"\s+[0-9a-f]+:[0-9a-f]+\s+[0-9]+(?!\S)",
    re.IGNORECASE,
)


def parse_maps(lines: Iterable[str]) -> list[ProcessMapping]:
    """Keeps the order of the lines and skips any others, so `smaps` and logs can be read too."""
    mappings = []
    for line in lines:
        if match := _ENTRY.search(line):
            start, end, offset = (int(number, 16) for number in match.group(1, 2, 4))
            path, is_executable = line[match.end() :].strip(), "x" in match[3].lower()
            mappings.append(listed_mapping(start, end, offset, None, path, is_executable))
    return mappings
