"""Walks the dynamic linker's list of loaded libraries in a process's memory."""

import contextlib
import struct
from collections.abc import Iterator

from indexer.base.errors import MalformedError
from indexer.elf.dumps.core_memory import CoreMemory, LoadedHeader, header_at
from indexer.elf.file import PT_DYNAMIC

_DT_DEBUG = 21
_LONGEST_DYNAMIC = 1 << 16
_MOST_LIBRARIES = 1 << 14


def loaded_libraries(
    memory: CoreMemory, program: LoadedHeader, word_size: int
) -> Iterator[LoadedHeader]:
    """Yields the headers that the memory holds. A damaged list ends where the damage is."""
    word = "Q" if word_size == 8 else "I"
    pair, link_map = struct.Struct(f"<2{word}"), struct.Struct(f"<4{word}")
    if not (dynamic := _dynamic_address(program)):
        return
    with contextlib.suppress(MalformedError):
        saved = memory.saved_from(dynamic, _LONGEST_DYNAMIC)
        entries = pair.iter_unpack(saved.read(0, saved.size - saved.size % pair.size))
        # The linker stores the address of its `r_debug` in this entry. The tag 0 ends the entries.
        tag, debug = next((each for each in entries if each[0] in (0, _DT_DEBUG)), (0, 0))
        if not (tag and debug):
            return
        _, link = pair.unpack(memory.read(debug, pair.size))
        seen: set[int] = set()
        while link and link not in seen and len(seen) < _MOST_LIBRARIES:
            seen.add(link)
            bias, _, dynamic, link = link_map.unpack(memory.read(link, link_map.size))
            # A library is linked at 0 as a rule, so its header lies at its bias.
            if (header := header_at(memory, bias)) and _dynamic_address(header) == dynamic:
                yield header


def _dynamic_address(header: LoadedHeader) -> int | None:
    found = (header.bias + each.address for each in header.segments if each.type == PT_DYNAMIC)
    return next(found, None) if header.loads else None
