"""Divides work into groups of about equal weight."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def in_groups(
    items: Iterable[Item], weight_of: Callable[[Item], int], enough: int, most: int | None = None
) -> Iterator[list[Item]]:
    """Keeps the order. A group ends once it weighs `enough`, or has `most` items."""
    group: list[Item] = []
    weight = 0
    for item in items:
        group.append(item)
        weight += weight_of(item)
        if weight >= enough or len(group) == most:
            yield group
            group, weight = [], 0
    if group:
        yield group
