"""Sets of addresses, as lists of low and high."""

from collections.abc import Iterable

from indexer.tables.unit_map import Range


def merge_ranges(ranges: Iterable[Range]) -> list[Range]:
    """The same addresses, in order, in ranges that do not touch."""
    merged: list[Range] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged
