"""Damage at rest: it is found, every build that it affects is named, and it heals."""

import contextlib
import json
import os
import sqlite3

import pytest

from indexer.retention.deletion import delete_build
from indexer.store.maintenance.verify import verify
from tests.retention.support import make_program
from tests.store.support import blob_path, flip_byte
from tests.support import tools
from tests.support.product import serving, symserver
from tests.uploads.support import guarded_server, upload

# A one-frame blob ends in the seal (12 bytes), the table's header (8), two entries, a footer (9).
HARMS = {
    "frame header": lambda path: flip_byte(path, 4),
    "frame": lambda path: flip_byte(path, 100),
    "seal": lambda path: flip_byte(path, -34),
    "table header": lambda path: flip_byte(path, -30),
    "table entry": lambda path: flip_byte(path, -21),
    "footer": lambda path: flip_byte(path, -5),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path: os.truncate(path, 0),
    "missing": lambda path: path.unlink(),
}


def verified(indexer):
    return indexer.ask(lambda store: verify(store, 1, lambda size: None))


def named(indexer):
    result = verified(indexer)
    assert result.catalog_problems == []
    return {damage.build_id for damage in result.damaged}


def functions(server, build_id, address):
    [result] = server.symbolize(build_id, [address])["results"]
    return [frame["function"] for frame in result.get("frames", [])]


def test_each_harm_is_named_and_heals_under_a_running_server(indexer, sample, tree):
    builds = dict(map(sample.variant, range(len(HARMS) + 1)))
    indexer.scan(tools.write_files(tree, builds), index_sources=False)
    harmed = dict(zip(builds, HARMS.values(), strict=False))
    leaf = tools.address_of(sample.full, "leaf")
    with serving(indexer.data, "--workers=1") as server:
        for build_id, harm in harmed.items():
            harm(blob_path(indexer.data, builds[build_id]))
            answer = server.get(f"/buildid/{build_id}/debuginfo")
            assert answer.status == 503 or answer.body == builds[build_id]
            as_stored = server.get(f"/buildid/{build_id}/debuginfo", {"Accept-Encoding": "zstd"})
            assert as_stored.status == 503
            assert functions(server, build_id, leaf) in ([], ["twice", "leaf"])
        assert named(indexer) == harmed.keys()
        assert indexer.scan(tree, index_sources=False).files_read == len(harmed)
        assert named(indexer) == set()
        for build_id, content in builds.items():
            assert server.get(f"/buildid/{build_id}/debuginfo").body == content
            assert functions(server, build_id, leaf) == ["twice", "leaf"]


def test_uploading_again_heals_a_file_and_a_source(indexer, tree):
    program, source = tools.build_program(tree), tree / "a.c"
    build_id = tools.build_id(program)
    with guarded_server(indexer.data) as server:
        upload(server, "--sources", tree)
        for path, route in ((program, "debuginfo"), (source, f"source{source}")):
            flip_byte(blob_path(indexer.data, path.read_bytes()), 20)
            assert named(indexer) == {build_id}
            assert upload(server, "--sources", tree)["files_sent"] == 1
            assert server.get(f"/buildid/{build_id}/{route}").body == path.read_bytes()
        assert upload(server, "--sources", tree)["files_sent"] == 0


@pytest.mark.parametrize("kind", ["dwz", "dwo", "source"])
def test_every_build_that_needs_a_damaged_file_is_named(indexer, tree, kind):
    (tree / "h.h").write_text("#include <stdio.h>\nFILE *file;\n")
    users = [make_program(tree, number, extra='#include "h.h"') for number in range(2)]
    make_program(tree, 2)
    expected, shared = {user.id for user in users}, tree / "h.h"
    if kind == "dwz":
        tools.shell("dwz -m common prog0 prog1", tree)
        shared = tree / "common"
        expected.add(tools.build_id(shared))
    elif kind == "dwo":
        tools.shell("echo 'int part(void) { return 1; }' > p.c; gcc -g -gsplit-dwarf -c p.c", tree)
        for number in range(2):
            make_program(tree, number, "p.o")
        shared = tree / "p.dwo"
    indexer.scan(tree)
    flip_byte(blob_path(indexer.data, shared.read_bytes()), 20)
    assert named(indexer) == expected
    indexer.scan(tree)
    assert named(indexer) == set()


def test_a_build_that_gc_takes_meanwhile_is_not_damage(indexer, sample, monkeypatch):
    indexer.scan(sample.full)

    async def race(store):
        files_after = store.catalog.files_after

        async def list_and_delete(*arguments):
            files = await files_after(*arguments)
            assert await delete_build(store, sample.build_id) == bool(files)
            return files

        monkeypatch.setattr(store.catalog, "files_after", list_and_delete)
        return await verify(store, 1, lambda size: None)

    result = indexer.ask(race)
    assert (result.files, result.damaged, result.catalog_problems) == (1, [], [])


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("DELETE FROM files", "origins belong to no file"),
        ("UPDATE files SET facts = '{'", "row for"),
    ],
)
def test_rows_that_make_no_sense_are_named(indexer, sample, statement, problem):
    indexer.scan(sample.full)
    with contextlib.closing(sqlite3.connect(indexer.data / "catalog.sqlite")) as catalog, catalog:
        catalog.execute(statement)
    assert problem in " ".join(verified(indexer).catalog_problems)


def test_a_flipped_byte_that_hides_a_build_from_lookups_fails_verify(indexer, sample):
    indexer.scan(sample.full)
    path = indexer.data / "catalog.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as catalog:
        [(offset,)] = catalog.execute(
            "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size"
            " WHERE name = 'files_by_build_id'"
        )
    flip_byte(path, path.read_bytes().index(sample.build_id.encode(), offset))
    assert indexer.build(sample.build_id) is None
    report = json.loads(symserver("verify", "--data", indexer.data, "--json", status=1).stdout)
    assert "files_by_build_id" in report["catalog_problems"][0]
