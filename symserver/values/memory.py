"""A process's memory and symbols: from its dump first, and then from the files that it loaded."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from indexer.elf.dumps.core_memory import CoreMemory
from indexer.elf.file import PF_W
from indexer.tables.loaded_model import BLOCK_SIZE, Constants, LoadedBlocks, SizedSymbol
from symserver.wire.crashes.blocks import MOST_BLOCKS, BlocksRequest
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import Symbol

# Gives the build that is surely loaded at a run-time address, and the address in its ELF file.
BuildLocator: TypeAlias = Callable[[int], tuple[str, int] | None]
_Block: TypeAlias = tuple[Constants | None, list[SizedSymbol]]

_NOTHING: _Block = None, []


class ProcessMemory:
    """It asks nobody while it is read. It counts `misses`, and `fetch` then gets all of them."""

    def __init__(self, saved: CoreMemory, locate: BuildLocator, provider: SymbolProvider) -> None:
        self.misses = 0
        self._saved = saved
        self.locate = locate
        self._provider = provider
        self._blocks: dict[tuple[str, int], _Block] = {}
        self._wanted = defaultdict[str, set[int]](set)

    def read(self, address: int, size: int) -> bytes:
        """Returns fewer bytes, or none, if the rest is not known."""
        data = b""
        while len(data) < size and (more := self._read_some(address + len(data), size - len(data))):
            data += more
        return data

    def symbol_at(self, address: int) -> Symbol | None:
        if found := self.locate(address):
            for symbol in reversed(self._block(*found)[1]):
                if 0 <= (offset := found[1] - symbol.address) < symbol.size:
                    return Symbol(name=symbol.name, offset=offset, size=symbol.size)
        return None

    def fetch(self) -> None:
        for build_id, wanted in self._wanted.items():
            numbers = sorted(wanted)
            for first in range(0, len(numbers), MOST_BLOCKS):
                request = BlocksRequest(build_id, numbers[first : first + MOST_BLOCKS])
                self._keep(request, self._provider.loaded_blocks(request) or LoadedBlocks())
        self._wanted.clear()

    def _keep(self, request: BlocksRequest, found: LoadedBlocks) -> None:
        constants = {each.address // BLOCK_SIZE: each for each in found.constants}
        for number in request.blocks:
            start, end = number * BLOCK_SIZE, (number + 1) * BLOCK_SIZE
            symbols = [s for s in found.symbols if s.address < end and start < s.address + s.size]
            self._blocks[request.build_id, number] = constants.get(number), symbols

    def _read_some(self, address: int, most: int) -> bytes:
        saved = self._saved.saved_from(address, most)
        if saved.size:
            return saved.read(0, saved.size)
        segment = self._saved.segment_at(address)
        # The program may have made a segment writable that is not so in the file.
        if (segment and segment.flags & PF_W) or not (found := self.locate(address)):
            return b""
        constants = self._block(*found)[0]
        if constants is None or found[1] < constants.address:
            return b""
        return constants.data[found[1] - constants.address :][:most]

    def _block(self, build_id: str, address: int) -> _Block:
        number = address // BLOCK_SIZE
        if (build_id, number) not in self._blocks:
            self.misses += 1
            self._wanted[build_id].add(number)
        return self._blocks.get((build_id, number), _NOTHING)
