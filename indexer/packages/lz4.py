"""Decodes lz4's frame format, in which apt keeps its lists and systemd may keep a core.

`find_compression` leaves it out, because no package format uses it.
"""

import lz4.frame  # type: ignore[import-untyped]

from indexer.base.errors import MalformedError
from indexer.packages.compression import Compression, find_compression
from indexer.packages.decoders import Decoded, decode_all
from indexer.packages.stream import Stream

_MAGIC = b"\x04\x22\x4d\x18"
_WHAT = "lz4 stream"


def find_compression_or_lz4(head: bytes) -> Compression | None:
    if head.startswith(_MAGIC):
        return lambda source, _: _decode_lz4(source)
    return find_compression(head)


def _decode_lz4(source: Stream) -> Decoded:
    try:
        yield from decode_all(source, lz4.frame.LZ4FrameDecompressor, _WHAT)
    except RuntimeError as error:  # the library has no error class of its own
        raise MalformedError(f"{_WHAT} is damaged: {error}") from error
