"""Sets of addresses, as lists of ranges from a low address up to a high one."""

from collections.abc import Iterable

from indexer.tables.unit_map import Range


def merge_ranges(ranges: Iterable[Range]) -> list[Range]:
    """Sorts the ranges, and joins those that overlap or touch."""
    merged: list[Range] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged
