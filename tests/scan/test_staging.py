"""What is done with a package's members before they are committed."""

import gc
import tracemalloc

import pytest

from indexer.base.limits import Limits
from indexer.ingest.outlines import StagedBuild
from indexer.ingest.pipeline import Pipeline
from indexer.ingest.stager import Stager, StagingArea
from indexer.inputs.options import ScanOptions
from indexer.packages import unpack
from indexer.tables import keys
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


@pytest.fixture
def large_package(sample, tree):
    return archives.make_tar(tree / "large.tar", {"a": sample.full.read_bytes() + bytes(32 << 20)})


def test_tables_made_from_a_staged_blob_are_those_of_the_stored_build(
    indexer, sample, large_package, monkeypatch
):
    made_early = set()

    async def finish_before_the_worker_goes_on(self, pieces, question):
        assert not any(indexer.data.glob("blobs/*/*"))
        await question.outline(self._store.storage, self._pool)
        made_early.update(path.stem for path in indexer.data.glob("cache/*/*"))

    monkeypatch.setattr(Pipeline, "_answer", finish_before_the_worker_goes_on)
    assert indexer.scan(large_package).failed == []
    manifest = indexer.build(sample.build_id).manifest
    assert made_early == {keys.symbols(manifest), keys.unit_map(manifest)}


def test_a_damaged_package_keeps_nothing_though_its_build_was_outlined(
    indexer, sample, large_package, monkeypatch
):
    outlined, outline = [], StagedBuild.outline

    def note(self, *arguments):
        outlined.append(self.file.facts.build_id)
        return outline(self, *arguments)

    monkeypatch.setattr(StagedBuild, "outline", note)
    with large_package.open("r+b") as file:
        file.seek(512 + -(-(sample.full.stat().st_size + (32 << 20)) // 512) * 512)
        file.write(b"this is not a header")
    assert len(indexer.scan(large_package).failed) == 1
    assert outlined == [sample.build_id]
    assert indexer.build(sample.build_id) is None
    assert not any(indexer.data.glob("blobs/*/*"))
