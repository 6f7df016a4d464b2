"""A small member is examined in memory, and a large one in its blob."""

import gc
import tracemalloc

from indexer.base.limits import Limits
from indexer.ingest.stager import Stager, StagingArea
from indexer.inputs.options import ScanOptions
from indexer.packages import unpack
from tests.support import archives, tools


def test_a_member_of_any_size_is_examined_whole(indexer, sample, tree, tmp_path):
    """The section table is at the end of a file, so a part of it would not do."""
    files = {}
    for mebibytes in (0, 3, 4, 9):
        (tmp_path / "padding").write_bytes(bytes(mebibytes << 20))
        build_id, content = sample.variant(mebibytes)
        (path := tmp_path / build_id).write_bytes(content)
        tools.run("objcopy", "--add-section", f".padding={tmp_path / 'padding'}", path)
        files[build_id] = path.read_bytes()
    archives.make_tar(tree / "all.tar", files)
    assert indexer.scan(tree).failed == []
    assert {build_id: indexer.content(build_id) for build_id in files} == files


def test_examined_members_do_not_wait_in_memory_for_the_collector(sample, tmp_path):
    compressed = tmp_path / "compressed"
    tools.run("objcopy", "--compress-debug-sections=zlib", sample.full, compressed)
    content = compressed.read_bytes() + bytes(1 << 20)
    package = archives.make_tar(tmp_path / "many.tar", {str(n): content for n in range(30)})
    stager = Stager(StagingArea(tmp_path, ScanOptions(), Limits(), 1, None))
    gc.disable()
    tracemalloc.start()
    try:
        with package.open("rb") as file:
            unpack(file, package.name, stager, limits=Limits(), scratch=tmp_path, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert len(stager.staged) == 30
    assert peak < 10 << 20
