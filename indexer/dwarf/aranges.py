"""`.debug_aranges`: the addresses of some units, as their compiler listed them."""

from collections import defaultdict

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.dwarf.sections import DebugSections


def read_aranges(sections: DebugSections) -> dict[int, list[tuple[int, int]]]:
    """Returns the ranges of each unit, by its offset.

    Damage only ends the list early, because the units state their own ranges too.
    """
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    section = Cursor(sections.aranges, ".debug_aranges", sections.big_endian)
    try:
        while (start := section.pos) < section.end:
            table = section.fork(start)
            offset_size = table.enter_unit()
            section.seek(table.end)
            version, unit = table.uint(2), table.uint(offset_size)
            size, segment_size = table.u8(), table.u8()
            if version != 2 or segment_size or size not in (2, 4, 8):
                continue  # leave the unit unlisted, since an empty list would mean "no code"
            ranges = found[unit]
            table.skip((start - table.pos) % (2 * size))
            # Read past a pair of zeros, because a discarded empty function leaves one mid-table.
            while table.end - table.pos >= 2 * size:
                low = table.uint(size)
                high = low + table.uint(size)
                if low < high < 1 << 64:
                    ranges.append((low, high))
    except MalformedError:
        pass
    return found
