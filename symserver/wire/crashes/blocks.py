"""`POST /builds/blocks`, by which `backtrace` gets constants and the symbols that pointers name."""

from typing import Annotated

import msgspec

from indexer.tables.loaded_model import BLOCK_SIZE, LoadedBlocks

MOST_BLOCKS = 2048

_Block = Annotated[int, msgspec.Meta(ge=0, lt=(1 << 64) // BLOCK_SIZE)]


class BlocksRequest(msgspec.Struct, forbid_unknown_fields=True):
    """A block's number is its address in the ELF file, divided by 1024."""

    build_id: str
    blocks: Annotated[list[_Block], msgspec.Meta(max_length=MOST_BLOCKS)]


class BlocksResponse(msgspec.Struct):
    found: LoadedBlocks | None  # None if the build is not stored
