"""A section that is read through a page index has the bytes that zlib inflates it to."""

import io
import random
import zlib
from itertools import pairwise

import pytest

from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.elf.compression import Compressed
from indexer.store.blobs.seekable import FrameCache
from indexer.tables.pages import writer
from indexer.tables.pages.deflate import blocks, inflate_from
from indexer.tables.pages.reader import DamagedPagesError, PagedSection, PageIndex


class SmallPages(MemorySource):
    """Puts the edges of pages inside the blocks and their headers."""

    def page(self, offset):
        start = offset - offset % 997
        return start, self._data[start : start + 997]


def text(chance, size):
    words = [chance.randbytes(chance.randint(2, 12)).hex().encode() for _ in range(400)]
    return b"".join(chance.choices(words, k=size // 14))


def mixed_stream(chance):
    """Stored, fixed and dynamic blocks, with the empty ones that each kind of flush adds."""
    level, memory = chance.choice([0, 1, 6, 6, 9]), chance.randint(6, 9)
    strategy = chance.choice([zlib.Z_DEFAULT_STRATEGY] * 3 + [zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY])
    deflater = zlib.compressobj(level, zlib.DEFLATED, chance.choice([12, 15]), memory, strategy)
    stream = b""
    for _ in range(chance.randint(1, 12)):
        size = chance.choice([20, 3000, 60_000])
        kinds = [text(chance, size), text(chance, size), chance.randbytes(size), bytes(size)]
        stream += deflater.compress(chance.choice(kinds))
        flushes = [zlib.Z_BLOCK] * 4 + [zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH]
        stream += deflater.flush(chance.choice(flushes))
    return stream + deflater.flush()


def index_of(stream, size, name=".debug_info"):
    """Returns nothing if the section was turned down."""
    pages = writer.PageWriter(file := io.BytesIO())
    is_added = pages.add_in_place(1, Compressed(name, 1, size, SmallPages(stream)))
    pages.finish()
    assert is_added == bool(file.getvalue())
    return file.getvalue()


def paged(index, stream):
    opened = PageIndex(MemorySource(index).read, len(index))
    return PagedSection(opened, 1, MemorySource(stream), "name", FrameCache(0))


@pytest.fixture
def close_checkpoints(monkeypatch):
    monkeypatch.setattr(writer, "_CHECKPOINT_DISTANCE", 2000)


def test_inflating_can_start_at_every_kind_of_block_and_every_bit():
    seen = set()
    for seed in range(60):
        stream = mixed_stream(random.Random(seed))
        found = list(blocks(SmallPages(stream)))
        assert b"".join(block.content for block in found) == zlib.decompress(stream), seed
        for block, after in pairwise(found):
            if block.content:
                bits, size = range(block.bit, after.bit), len(block.content)
                assert inflate_from(MemorySource(stream), bits, block.window, size) == block.content
                head = int.from_bytes(stream[block.bit // 8 :][:2], "little") >> block.bit % 8
                seen.add((head >> 1 & 3, block.bit % 8))
    assert seen == {(kind, bit) for kind in range(3) for bit in range(8)}


@pytest.mark.parametrize("name", [".debug_info", ".debug_str"])
def test_random_ranges_are_zlibs(name, close_checkpoints):
    for seed in range(100, 125):
        chance = random.Random(seed)
        content = zlib.decompress(stream := mixed_stream(chance))
        section = paged(index_of(stream, len(content), name), stream)
        assert section.read(0, section.size) == content, seed
        for _ in range(20):
            start = chance.randrange(len(content))
            wanted = content[start : start + chance.choice([1, 100, 70_000])]
            assert section.read(start, len(wanted)) == wanted, seed


@pytest.mark.parametrize("name", [".debug_info", ".debug_str"])
def test_damage_to_the_index_or_the_stream_never_gives_other_bytes(name, close_checkpoints):
    chance = random.Random(1)
    content = text(chance, 80_000)
    deflater = zlib.compressobj(memLevel=4)
    stream = deflater.compress(content) + deflater.flush()
    index, refused = index_of(stream, len(content), name), 0
    for _ in range(400):
        both = [bytearray(index), bytearray(stream)]
        harmed = chance.choice(both)
        # The tables lie at the end of the index.
        harmed[-chance.randint(1, chance.choice([200, len(harmed)]))] ^= 1 << chance.randrange(8)
        try:
            assert paged(*map(bytes, both)).read(0, len(content)) == content
        except DamagedPagesError:
            refused += 1
    assert refused > 150


def test_a_stream_that_zlib_refuses_gets_no_index():
    chance = random.Random(2)
    stream = zlib.compress(content := text(chance, 60_000))
    assert not index_of(stream, len(content) - 1) and not index_of(stream, len(content) + 1)
    for at in (0, 1, -1, *chance.sample(range(len(stream)), 40)):
        damaged = bytearray(stream)
        damaged[at] ^= 0xFF
        for bad in (bytes(damaged), stream[:at]):
            with pytest.raises(zlib.error):
                zlib.decompress(bad)
            assert not index_of(bad, len(content))
            with pytest.raises(MalformedError):
                list(Compressed("s", 1, len(content), MemorySource(bad)).inflate())


def test_blocks_that_are_huge_or_countless_are_no_checkpoints():
    assert not index_of(zlib.compress(bytes(30 << 20), 9), 30 << 20)
    deflater = zlib.compressobj()
    tiny = b"".join(deflater.compress(b"a") + deflater.flush(zlib.Z_BLOCK) for _ in range(1000))
    assert not index_of(tiny + deflater.flush(), 1000)
