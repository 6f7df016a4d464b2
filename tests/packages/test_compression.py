import gzip
import io
import lzma
import sys
import threading
import tracemalloc

import pytest

from indexer.base.errors import MalformedError
from indexer.packages import xz
from tests.packages.support import HeadRecorder, Recorder, contents, elf, flip, read
from tests.support.archives import COMPRESSORS, compress

CONTENT = elf(300_000)
NAMES = {"gz": "gzip", "xz": "xz", "zst": "zstd", "bz2": "bzip2", "lzma": "lzma"}
SIZED_BLOCKS = ("-T2", "--block-size=40000")
UNSIZED_BLOCKS = ("-T1", "--block-size=40000")


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("size", [0, 5, 512, 300_000])
def test_a_compressed_file_is_one_leaf(compression, size):
    assert contents(compress(CONTENT[:size], compression)) == {(): CONTENT[:size]}


@pytest.mark.parametrize("compression", ["gz", "xz", "zst", "bz2"])
@pytest.mark.parametrize("threads", [1, 2])
def test_every_stream_is_read(compression, threads):
    parts = [CONTENT[:100], b"", CONTENT[100:200_000], CONTENT[200_000:]]
    data = b"".join(compress(part, compression) for part in parts) + bytes(8)
    assert contents(data, threads=threads) == {(): CONTENT}


def test_gzip_headers_may_straddle_reads():
    members = io.BytesIO()
    for start in range(0, len(CONTENT), 100):
        with gzip.GzipFile("a long name " * 20, "wb", fileobj=members) as member:
            member.write(CONTENT[start : start + 100])
    assert contents(members.getvalue()) == {(): CONTENT}


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("missing", [1, 4, 5000])
def test_truncation_is_named(compression, missing):
    with pytest.raises(MalformedError, match=f"{NAMES[compression]} stream is cut short"):
        read(compress(CONTENT, compression)[:-missing], "x.ko.xz")


@pytest.mark.parametrize("compression", ["gz", "xz", "zst", "bz2"])
def test_the_checksum_is_verified_when_the_visitor_stops_early(compression):
    class Nibbler(Recorder):
        def visit(self, member):
            next(member.chunks)

    with pytest.raises(MalformedError, match="damaged"):
        read(flip(compress(CONTENT, compression), -3), visitor=Nibbler())


@pytest.mark.parametrize("compression", ["gz", "xz", "zst", "bz2"])
def test_a_second_stream_with_a_damaged_magic_is_not_ignored(compression):
    stream = compress(CONTENT[:2000], compression)
    with pytest.raises(MalformedError):
        read(stream + flip(stream, 0))


@pytest.mark.parametrize("compression", ["gz", "xz", "zst", "lzma"])
def test_an_ignored_leaf_is_not_decompressed(compression):
    truncated = compress(CONTENT, compression)[:-100]
    assert contents(truncated, visitor=HeadRecorder()) == {(): CONTENT[:512]}


@pytest.mark.parametrize("compression", ["gz", "xz", "zst"])
def test_memory_does_not_grow_with_the_content(compression):
    class Counter(Recorder):
        size = 0

        def visit(self, member):
            self.size = sum(map(len, member.chunks))

    options = ("-T2", "--block-size=2MiB") if compression == "xz" else ()
    data = compress(bytes(48 << 20), compression, *options)
    tracemalloc.start()
    try:
        assert read(data, visitor=Counter()).size == 48 << 20
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_zstd_long_windows_and_skippable_frames():
    skippable = b"\x50\x2a\x4d\x18\3\0\0\0abc"
    data = skippable + compress(CONTENT, "zst", "--long=31") + skippable
    assert contents(data) == {(): CONTENT}


@pytest.mark.parametrize("blocks", [SIZED_BLOCKS, UNSIZED_BLOCKS])
@pytest.mark.parametrize("check", ["none", "crc32", "crc64", "sha256"])
def test_xz_blocks(blocks, check):
    # The middle does not compress, so LZMA2 stores it.
    content = CONTENT + gzip.compress(CONTENT) + bytes(100_000)
    data = compress(content, "xz", *blocks, f"--check={check}", "--x86", "--lzma2=preset=0")
    assert contents(data, threads=3) == {(): content}


def test_xz_blocks_too_large_to_hold_keep_their_order(monkeypatch):
    monkeypatch.setattr(xz, "_MAX_PARALLEL_BLOCK", 50_000)
    data = compress(CONTENT, "xz", "-T2", "--block-list=100,20000,90000,30000,0")
    assert contents(data) == {(): CONTENT}


@pytest.mark.parametrize("blocks", ["-T1", "-T2"])
def test_every_byte_of_an_xz_file_is_verified(blocks):
    data = compress(elf(300), "xz", blocks, "--block-size=150")
    for offset in range(len(data)):
        with pytest.raises(MalformedError):
            read(flip(data, offset), "x.ko.xz")


def test_xz_threads_run_and_end_with_the_call():
    def xz_threads():
        return [thread for thread in threading.enumerate() if thread.name.startswith("xz")]

    class Quitter(Recorder):
        def visit(self, member):
            next(member.chunks)
            next(member.chunks)
            assert xz_threads()
            raise KeyError

    with pytest.raises(KeyError):
        read(compress(CONTENT, "xz", *SIZED_BLOCKS), visitor=Quitter())
    assert not xz_threads()


def test_xz_is_read_on_a_platform_without_the_wheel(monkeypatch):
    monkeypatch.setitem(sys.modules, "lzma_mt", None)
    monkeypatch.setattr(xz, "_decompressor_class", xz._decompressor_class.__wrapped__)
    assert xz._decompressor_class() is lzma.LZMADecompressor
    data = compress(CONTENT, "xz", *SIZED_BLOCKS)
    assert contents(data, threads=2) == {(): CONTENT}
    with pytest.raises(MalformedError, match="xz stream is damaged"):
        read(flip(data, len(data) // 2), "x.ko.xz")
