"""What a running server answers while the files that it came from change or go bad."""

import os
import random
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.store.support import Indexer
from tests.support import archives, tools
from tests.support.product import serving


@pytest.fixture(scope="module")
def served(workers, tmp_path_factory):
    data = tmp_path_factory.mktemp("served")
    with serving(data, "--workers=1") as server:
        yield Indexer(*workers, data), server


def download(server, build_id):
    answer = server.get(f"/buildid/{build_id}/debuginfo")
    return answer.body if answer.status == 200 else answer.status


def rewrite(path, content):
    path.write_bytes(content)
    os.utime(path, (1000, 1000))


def test_a_binary_half_written_then_whole_then_rebuilt_then_gone(served, sample, tree):
    indexer, server = served
    (old_id, old), (new_id, new) = sample.variant(1), sample.variant(2)
    rewrite(tree / "p", old[: len(old) // 2])
    indexer.scan(tree)
    assert download(server, old_id) == 404
    for content in (old, new):
        rewrite(tree / "p", content)
        indexer.scan(tree)
        assert download(server, old_id) == old
    shutil.rmtree(tree)
    indexer.scan(tree)
    assert (download(server, old_id), download(server, new_id)) == (old, new)


def test_a_package_cut_then_completed_with_the_same_mtime_then_touched(served, sample, tree):
    indexer, server = served
    builds = dict(sample.variant(number, padding=50_000) for number in range(10, 13))
    package = archives.make_deb(tree / "a.deb", builds, "gz")
    whole = package.read_bytes()
    rewrite(package, whole[:-20_000])
    assert [failure.path for failure in indexer.scan(tree).failed] == [str(package)]
    rewrite(package, whole)
    assert indexer.scan(tree).failed == []
    is_over = threading.Event()

    def keep_downloading():
        while True:
            assert {build_id: download(server, build_id) for build_id in builds} == builds
            if is_over.is_set():
                return

    package.touch()
    with ThreadPoolExecutor(1) as thread:
        downloads = thread.submit(keep_downloading)
        try:
            assert indexer.scan(tree).files_read == 1
        finally:
            is_over.set()
    downloads.result()


def test_copies_with_four_dwarf_bytes_changed(served, sample, tree):
    indexer, server = served
    listing = tools.run("llvm-readelf-19", "-SW", sample.full)
    places = re.findall(r"\.debug_\w+ +PROGBITS +\w+ (\w+) (\w+)", listing)
    offsets = [int(start, 16) + at for start, size in places for at in range(int(size, 16))]
    copies = {}
    for number in range(100, 200):
        build_id, content = sample.variant(number)
        copies[build_id], chance = bytearray(content), random.Random(number)
        for offset in chance.sample(offsets, 4):
            copies[build_id][offset] ^= chance.randrange(1, 256)
    assert indexer.scan(tools.write_files(tree, copies)).failed == []
    addresses = [tools.address_of(sample.full, name) for name in ("leaf", "main")]
    reasons = set()
    for build_id, content in copies.items():
        assert download(server, build_id) == content
        for result in server.symbolize(build_id, addresses)["results"]:
            assert result["frames"], result  # the symbol table is unharmed
            reasons.update(result.get("reasons", ()))
    assert "malformed" in reasons and reasons <= {"malformed", "no_line_info"}
