"""Spares a decoder the search through several layers of caches each time it jumps to a page."""

from bisect import bisect_right
from dataclasses import replace

from indexer.base.source import ByteSource
from indexer.dwarf.sections import DebugSections

# Names lie anywhere in a section of strings, but most references to entries stay in their unit.
_STRING_BYTES, _ENTRY_BYTES = 64 << 20, 4 << 20


class HeldPages(ByteSource):
    """Holds the pages that it has read, and lets all of them go when they exceed `budget` bytes."""

    def __init__(self, source: ByteSource, budget: int) -> None:
        self.size = source.size
        self._source, self._budget = source, budget
        self._let_go()

    def page(self, offset: int) -> tuple[int, memoryview]:
        position = bisect_right(self._starts, offset)
        if position and offset < self._ends[position - 1]:
            return self._pages[position - 1]
        page = start, data = self._source.page(offset)
        if self._held > self._budget:
            self._let_go()
        position = bisect_right(self._starts, start)
        self._starts.insert(position, start)
        self._ends.insert(position, start + len(data))
        self._pages.insert(position, page)
        self._held += len(data)
        return page

    def _let_go(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._pages: list[tuple[int, memoryview]] = []
        self._held = 0


def with_held_pages(sections: DebugSections) -> DebugSections:
    """The same sections, for one job that reads many names."""
    supplementary = sections.supplementary_str
    return replace(
        sections,
        info=HeldPages(sections.info, _ENTRY_BYTES),
        str=HeldPages(sections.str, _STRING_BYTES),
        line_str=HeldPages(sections.line_str, _STRING_BYTES),
        supplementary_str=supplementary and HeldPages(supplementary, _STRING_BYTES),
    )
