"""What the release's rows lack, later code infers or reads from the stored files."""

import asyncio
import json
import time

import pytest

from indexer.base.limits import Limits
from indexer.base.workers.pool import WorkerPool
from indexer.elf.identity import FACTS_VERSION
from indexer.ingest import refresh
from indexer.store.catalog import facts
from indexer.store.catalog.origins import OriginKind
from indexer.store.store import open_store
from tests.promises.builds import BUILDS, KERNEL_ID, debug_member
from tests.promises.release_store import make_release_store
from tests.store.support import blob_path
from tests.support import tools
from tests.support.archives import make_deb
from tests.support.product import wait_until

FACTS = "SELECT digest, facts_version, facts FROM files ORDER BY digest"


def with_store(data, work):
    async def run():
        pool = WorkerPool(1, 1 << 30)
        async with open_store(data, cache_size=1 << 20, limits=Limits(), create=False) as store:
            try:
                return await work(store, pool)
            finally:
                await pool.close()

    return asyncio.run(run())


def rows(data, query):
    return with_store(data, lambda store, _: store.catalog.database.fetch(query))


def outdated(data):
    return [digest for digest, version, _ in rows(data, FACTS) if version < FACTS_VERSION]


def test_old_rows_have_typed_origins(tmp_path):
    ids = [BUILDS[name].id for name in ("deb-1.1", "uploaded", "upstream")]
    data = make_release_store(tmp_path).data
    files = with_store(data, lambda store, _: store.catalog.files_for(ids))
    packaged, uploaded, fetched = (max(files[key], key=lambda f: f.size).origin for key in ids)
    assert (packaged.kind, packaged.members) == (
        OriginKind.SCAN,
        (debug_member(BUILDS["deb-1.1"]),),
    )
    assert (packaged.release.name, packaged.release.version) == ("shop-dbgsym", "1.1-1")
    assert (uploaded.kind, uploaded.location) == (OriginKind.UPLOAD, "checkout.debug")
    assert (fetched.kind, fetched.release) == (OriginKind.UPSTREAM, None)


def test_index_gives_old_rows_the_facts_that_a_new_store_has(release_store, tmp_path):
    release_store.run("index", release_store.tree)
    release_store.run("migrate", "--to-data", tmp_path / "copy")
    fresh = type(release_store)(tmp_path / "fresh", release_store.tree)
    fresh.run("index", fresh.tree, status=1)
    assert outdated(tmp_path / "copy") == []
    assert set(rows(fresh.data, FACTS)) < set(rows(tmp_path / "copy", FACTS))
    for query in ("SELECT alias FROM aliases", "SELECT companion FROM needs"):
        assert sorted(rows(fresh.data, query)) == sorted(rows(tmp_path / "copy", query)) != []


def test_a_server_refreshes_facts_and_the_release_can_still_read_them(tmp_path):
    store = make_release_store(tmp_path)
    before = [json.loads(text) for _, _, text in rows(store.data, FACTS)]
    with store.serving():
        wait_until(lambda: not outdated(store.data))
    for old, (_, _, text) in zip(before, rows(store.data, FACTS), strict=True):
        new = {"aliases": [], "needs": [], "has_go_code": False, "is_kallsyms": False} | json.loads(
            text
        )
        if old["build_id"] == KERNEL_ID:
            assert new["format"] == "kallsyms"
        assert {name: new[name] for name in old} == old


def test_a_damaged_blob_is_passed_over_and_tried_again_a_day_later(tmp_path, monkeypatch):
    data = make_release_store(tmp_path).data
    damaged, missing = (blob_path(data, BUILDS[name].debuginfo) for name in ("loose", "split"))
    sound = {path: path.read_bytes() for path in (damaged, missing)}
    damaged.write_bytes(b"rubbish")
    missing.unlink()
    assert with_store(data, refresh.refresh_facts).startswith("2 of the stored files could not")
    for path, content in sound.items():
        path.write_bytes(content)
    assert with_store(data, refresh.refresh_facts) is None
    assert outdated(data) == sorted([damaged.stem, missing.stem])
    tomorrow = time.time() + 86401
    monkeypatch.setattr(refresh.time, "time", lambda: tomorrow)
    assert with_store(data, refresh.refresh_facts) is None
    assert outdated(data) == []


def test_an_interrupted_refresh_goes_on_and_a_finished_one_costs_one_query(tmp_path, monkeypatch):
    data = make_release_store(tmp_path).data
    total = len(outdated(data))

    async def interrupt(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(refresh, "_FILES_PER_JOB", 1)
        patch.setattr(facts, "write_bookmark", interrupt)
        with_store(data, refresh.refresh_facts)
    assert len(outdated(data)) == total - 1
    with_store(data, refresh.refresh_facts)
    assert outdated(data) == []

    async def plans(store, _):
        database, steps = store.catalog.database, []
        fetch = database.fetch

        async def explained(query, *parameters):
            steps.append(
                [row[-1] for row in await fetch(f"EXPLAIN QUERY PLAN {query}", *parameters)]
            )
            return await fetch(query, *parameters)

        database.fetch = database.fetch_long = explained
        await refresh.refresh_facts(store, pool=None)
        return steps

    [plan] = with_store(data, plans)
    assert not [step for step in plan if step.startswith("SCAN") and "CONSTANT" not in step]


def test_sources_are_matched_between_old_and_new_packages(release_store, tmp_path):
    """The store has the debug package and the sources of shop 1.1-1, and of 1.0-1."""
    fields = {"Source": "shop (1:1.1-1)", "Version": "1:1.1-1+b1"}
    code = {"m.c": '#line 1 "/usr/src/shop-1.1/shop.cc"\nint main(void) { return 0; }'}
    program = tools.build_program(tmp_path / "new", "gcc -g", sources=code)
    debug = make_deb(tmp_path / "d.deb", {"/p": program.read_bytes()}, Package="libshop1", **fields)
    assert release_store.json("index", debug)["sources_found"] == 1
    # Offering the old build's sources again makes the scan of its tree look for them.
    sources = make_deb(tmp_path / "s.deb", BUILDS["deb-1.1"].sources, Package="shop-code", **fields)
    summary = release_store.json("index", sources, release_store.tree / "pool")
    assert summary["sources_found"] == len(BUILDS["deb-1.1"].sources)
