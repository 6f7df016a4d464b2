"""A zlib stream that is divided into pages, which must then hold what zlib inflates it to.

An input that ends like a page index is read as one instead.
"""

import contextlib
import io
import random
import zlib

from indexer.base.source import EMPTY, MemorySource
from indexer.elf.compression import Compressed
from indexer.store.blobs.seekable import FrameCache
from indexer.tables.pages.deflate import NotDivisibleError, blocks, inflate_from
from indexer.tables.pages.layout import MAGIC
from indexer.tables.pages.reader import PagedSection, PageIndex
from indexer.tables.pages.writer import PageWriter

_LARGEST_CONTENT = 1 << 20


def seeds(directory):
    chance = random.Random(0)
    content = bytes(chance.choices(b"aaaabbc\0", k=900)) + chance.randbytes(300) + b"end" * 20
    for strategy in (zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED):
        deflater = zlib.compressobj(memLevel=1, strategy=strategy)
        yield deflater.compress(content) + deflater.flush()
    yield _index(Compressed(".debug_str", 1, len(content), MemorySource(zlib.compress(content))))


def _index(section):
    writer = PageWriter(file := io.BytesIO())
    writer.add_in_place(1, section)
    writer.finish()
    return file.getvalue()


def _read(index, stream):
    pages = PageIndex(MemorySource(index).read, len(index))
    section = PagedSection(pages, 1, stream, "section", FrameCache(0))
    return section.read(0, section.size)


def run(data):
    if data.endswith(MAGIC):
        _read(data, EMPTY)
        return
    stream, content = MemorySource(data), b""
    try:
        for block in blocks(stream):
            if len(content := content + block.content) > _LARGEST_CONTENT:
                return
            last = block
    except NotDivisibleError:
        return
    with contextlib.suppress(zlib.error):  # isal accepts some incomplete codes that zlib refuses
        assert content == zlib.decompressobj().decompress(data)
    if last.content:
        bits = range(last.bit, 8 * len(data))
        assert inflate_from(stream, bits, last.window, len(last.content)) == last.content
    assert _read(_index(Compressed(".debug_info", 1, len(content), stream)), stream) == content
