"""Decodes zstd files (RFC 8878) block by block.

    file             frames and skippable frames, in any order
    frame            magic, header, blocks, optional 4-byte checksum
    block            3 bytes (last:1, type:2, size:21), then `size` bytes, or one if it is a run
    skippable frame  magic, 4-byte size, that many bytes

The zstandard package cannot be left to find these boundaries: its reader takes a truncated frame
for a whole one, and its decompressobj puts no bound on its output. A block gives at most 128 KiB.
"""

import re
from collections.abc import Iterator

import zstandard

from indexer.base.errors import LimitError, MalformedError
from indexer.base.workers.worker import is_out_of_memory, memory_refusal
from indexer.packages.decoders import Decoded, out_of_memory
from indexer.packages.stream import Stream

MAGIC = b"\x28\xb5\x2f\xfd"
SKIPPABLE_MAGIC = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")

_WHAT = "zstd stream"
_HAS_CHECKSUM = 0x04
_RUN_BLOCK = 1
# What `zstd --long=31` writes. The library's default refuses more than 128 MiB.
_MAX_WINDOW = 1 << 31


def decode_zstd(source: Stream, memory: int) -> Decoded:
    """Decode every frame of `source`."""
    context = zstandard.ZstdDecompressor(max_window_size=min(memory, _MAX_WINDOW))
    while True:
        magic = source.read(4, _WHAT)
        if magic == MAGIC:
            yield from _decode_frame(source, context)
        elif SKIPPABLE_MAGIC.match(magic):
            size = int.from_bytes(source.read(4, _WHAT), "little")
            source.skip_to(source.position + size, _WHAT)
            yield b""  # an empty chunk, so that the budget is charged for this frame too
        else:
            raise MalformedError(f"{_WHAT} is damaged: a frame has no magic number")
        source.skip_zeros()
        if not source.peek(1):
            return


def _decode_frame(source: Stream, context: zstandard.ZstdDecompressor) -> Decoded:
    decompressor = context.decompressobj()
    try:
        for piece in _frame_pieces(source):
            yield decompressor.decompress(piece)
    except zstandard.ZstdError as error:
        if is_out_of_memory(error):
            raise LimitError(f"{_WHAT} {memory_refusal()}") from error
        if "too much memory" in str(error):  # the frame's header asks for too large a window
            raise out_of_memory(_WHAT) from error
        raise MalformedError(f"{_WHAT} is damaged: {error}") from error
    if not decompressor.eof:
        raise MalformedError(f"{_WHAT} is damaged: a frame does not end with its last block")


def _frame_pieces(source: Stream) -> Iterator[bytes]:
    start = MAGIC + source.read(1, _WHAT)
    yield start + source.read(zstandard.frame_header_size(start) - len(start), _WHAT)
    is_last = False
    while not is_last:
        header = source.read(3, _WHAT)
        fields = int.from_bytes(header, "little")
        is_last = bool(fields & 1)
        size = 1 if fields >> 1 & 3 == _RUN_BLOCK else fields >> 3
        yield header + source.read(size, _WHAT)
    if start[-1] & _HAS_CHECKSUM:
        yield source.read(4, _WHAT)
