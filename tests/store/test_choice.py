"""Which of the files that claim one build-id answers for it."""

import os

import pytest
from msgspec.structs import replace

from indexer.store.catalog.origins import Trust
from tests.store.support import blob_path
from tests.support import archives, tools


def test_copies_are_stored_once_with_every_origin(indexer, sample, tree):
    build_id, content = sample.variant(1, padding=700_000)
    tools.write_files(tree, {"one": content, "two": content})
    archives.make_tar(tree / "all.tar.gz", {"/three": content}, "gz")
    summary = indexer.scan(tree)
    assert (summary.elf_files, summary.files_added, summary.bytes_added) == (3, 1, len(content))
    assert list(indexer.data.glob("blobs/*/*")) == [blob_path(indexer.data, content)]
    assert indexer.content(build_id) == content
    digest = indexer.build(build_id).debuginfo.digest
    origins = indexer.ask(lambda store: store.catalog.origins(digest))
    assert sorted((os.path.basename(origin.path), origin.member) for origin in origins) == [
        ("all.tar.gz", "/three"),
        ("one", ""),
        ("two", ""),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_the_richest_file_wins_in_any_order(indexer, sample, tree, order):
    tools.run("objcopy", "--strip-debug", sample.debug, tree / "symbols-only")
    for path in [sample.stripped, tree / "symbols-only", sample.debug][::order]:
        assert indexer.scan(path).conflicts == []
    assert indexer.content(sample.build_id) == sample.debug.read_bytes()
    assert indexer.content(sample.build_id, "executable") == sample.stripped.read_bytes()


def test_the_revision_follows_the_chosen_files(indexer, sample):
    indexer.scan(sample.stripped)
    before = indexer.build(sample.build_id)
    assert before.debuginfo is None
    indexer.scan(sample.debug)
    assert indexer.build(sample.build_id).manifest.revision != before.manifest.revision


def test_among_equals_trust_wins_and_then_the_first_seen(indexer, sample):
    indexer.scan(sample.full)
    scanned = indexer.build(sample.build_id).debuginfo
    facts = replace(scanned.facts, build_id="ab")
    files = []
    for number, trust in enumerate(
        [Trust.UPSTREAM, Trust.UPLOADED, Trust.UPLOADED, Trust.UPSTREAM]
    ):
        blob = blob_path(indexer.data, bytes(number))
        tools.write_files(blob.parent, {blob.name: b""})
        files.append(replace(scanned, digest=blob.stem, trust=int(trust), facts=facts))
    indexer.ask(lambda store: store.catalog.record(files, []))
    assert indexer.build("ab").debuginfo.digest == files[1].digest


@pytest.mark.parametrize("body", ["twice(x)+2", "twice(x)/x+twice(x+1)%x"], ids=["code", "layout"])
def test_builds_with_a_copied_id_are_reported_and_never_mixed(indexer, sample, tree, body):
    sources = tools.SOURCES | {"a.c": tools.SOURCES["a.c"].replace("twice(x)+1", body)}
    tools.write_files(tree, sources)
    tools.shell(f"gcc -O2 -s a.c m.c -Wl,--build-id=0x{sample.build_id} -o other", tree)
    indexer.scan(tree / "other")
    assert indexer.scan(sample.full).conflicts == [sample.build_id]
    assert len(indexer.build(sample.build_id).files) == 2
    assert indexer.content(sample.build_id) == sample.full.read_bytes()
    assert indexer.content(sample.build_id, "executable") == sample.full.read_bytes()
