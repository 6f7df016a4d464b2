import contextlib
import io
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from indexer.base.errors import DamagedError
from indexer.store.blobs.seekable import FRAME_SIZE, FrameCache, SeekableSource, SeekableWriter
from tests.support.archives import run

CONTENT = random.Random(1).randbytes(3 * FRAME_SIZE + 7) + bytes(2 * FRAME_SIZE)
POSITIONS = st.integers(0, len(CONTENT)) | st.sampled_from(
    [n * FRAME_SIZE + step for n in range(1, 5) for step in (-1, 0, 1)]
)


class Reader:
    def __init__(self, stored):
        self.stored, self.size = stored, len(stored)

    def forget(self):
        pass

    def read(self, offset, length):
        return self.stored[offset : offset + length]


def compress(*chunks, threads=None):
    file = io.BytesIO()
    writer = SeekableWriter(file, 1, threads)
    for chunk in chunks:
        writer.write(chunk)
    writer.finish()
    return file.getvalue()


@settings(max_examples=60)
@given(size=POSITIONS, cuts=st.lists(POSITIONS, max_size=5), ends=st.tuples(POSITIONS, POSITIONS))
@example(size=0, cuts=[], ends=(0, 0))
def test_any_range_comes_back_however_it_was_written(size, cuts, ends):
    content = CONTENT[:size]
    stored = compress(*(content[a:b] for a, b in pairwise([0, *sorted(cuts), None])))
    assert stored == compress(content)  # or a duplicate would replace its twin
    source = SeekableSource(Reader(stored), "sample")
    start, end = sorted(min(position, size) for position in ends)
    assert source.read(0, source.size) == content
    assert source.read(start, end - start) == content[start:end]
    assert b"".join(source.stream(start, end - start)) == content[start:end]


def test_the_zstd_tool_reads_what_threads_wrote():
    with ThreadPoolExecutor(3) as threads:
        stored = compress(*[CONTENT] * 8, threads=threads)
    assert run("zstd", "-dc", stdin=stored) == CONTENT * 8


def test_a_read_decompresses_only_its_frame_and_only_once():
    cache = FrameCache(2 * FRAME_SIZE)
    source = SeekableSource(Reader(compress(CONTENT)), "sample", cache)
    source.read(2 * FRAME_SIZE, 10)
    source.read(2 * FRAME_SIZE + 500, 10)
    assert cache.bytes_decompressed == FRAME_SIZE


def test_every_changed_byte_and_every_cut_is_detected():
    stored = compress(CONTENT[:200])
    for at in range(len(stored)):
        for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ 0xFF]) + stored[at + 1 :]):
            with pytest.raises(DamagedError, match="stored file sample is damaged"):
                SeekableSource(Reader(damaged), "sample").check_stored()
            with contextlib.suppress(DamagedError):
                source = SeekableSource(Reader(damaged), "sample")
                assert source.read(0, source.size) == CONTENT[:200]
