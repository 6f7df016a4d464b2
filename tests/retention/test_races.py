"""Each interleaving of `gc` with another writer, forced in turn."""

import asyncio
import sqlite3
import threading

import pytest

from indexer.base.workers.pool import WorkerPool
from indexer.ingest.scanner import scan
from indexer.inputs.options import Retention, ScanOptions
from indexer.retention import deletion
from indexer.retention.plan import plan_retention
from indexer.store.blobs.directory import DirectoryBlobs
from indexer.store.catalog.uploads import missing_digests
from tests.retention.support import DAY, digest_of

MONTH = Retention(max_age=30 * DAY)


@pytest.fixture
def expired(bench, programs):
    bench.age(programs[0], 40)
    return programs[0]


def test_gc_takes_a_blob_that_a_scan_has_found_already_stored(bench, programs, expired):
    async def work(store):
        record, taken = store.catalog.record, []

        async def record_after_gc(*rows):
            if not taken:
                taken.extend(bench.gc("--max-age", "30d")["deleted"])
                assert not bench.blob(expired).exists()
            return await record(*rows)

        store.catalog.record = record_after_gc
        pool = WorkerPool(1, 1 << 30)
        try:
            options = ScanOptions(force=True)
            return await scan(store, pool, [str(expired.path)], options)
        finally:
            await pool.close()

    assert bench.with_store(work).build_ids == [expired.id]
    assert bench.holds_only(*programs)


def test_a_row_returns_before_its_blob_is_removed(bench, programs, expired, monkeypatch):
    remove_blobs = deletion._remove_blobs

    async def remove_after_scan(store, sizes):
        if sizes:
            assert expired.id in bench.run("index", "--force", "--json", expired.path).stdout
        return await remove_blobs(store, sizes)

    monkeypatch.setattr(deletion, "_remove_blobs", remove_after_scan)
    report = bench.with_store(lambda store: deletion.collect(store, MONTH))
    assert (len(report.deleted), report.freed_size) == (1, 0)
    assert bench.holds_only(*programs)


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO pins VALUES (?)",
        "INSERT INTO uses VALUES (?, strftime('%s'))",
        "INSERT INTO needs SELECT ?1, id FROM files WHERE build_id <> ?1",
        "UPDATE files SET build_id = ?, added_at = 1",
    ],
)
def test_a_change_after_the_plan_saves_the_build(bench, programs, expired, change):
    async def work(store):
        plan = await anext(plan_retention(store.catalog.database, MONTH, 0))
        assert [step.name for step in plan.steps] == [expired.id]
        bench.sql(change, expired.id)
        return await deletion.carry_out(store, plan)

    assert bench.with_store(work) == ([], 0)
    assert bench.holds_only(*programs)


def test_blobs_go_after_the_commit_and_under_the_lock(bench, expired, monkeypatch):
    remove, entered, cancelled, seen = (
        DirectoryBlobs.remove,
        threading.Event(),
        threading.Event(),
        [],
    )

    def observed_remove(blobs, digests):
        entered.set()
        cancelled.wait(60)
        seen.append(bench.sql("SELECT 1 FROM files WHERE digest = ?", digest_of(expired)))
        other = sqlite3.connect(bench.data / "catalog.sqlite", timeout=0.3)
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            seen.append(str(error))
        other.close()
        remove(blobs, digests)

    async def work(store):
        task = asyncio.create_task(deletion.collect(store, MONTH))
        await asyncio.to_thread(entered.wait, 60)
        task.cancel()  # as SIGTERM does to the server's run
        cancelled.set()
        await asyncio.wait([task])

    monkeypatch.setattr(DirectoryBlobs, "remove", observed_remove)
    bench.with_store(work)
    assert seen == [[], "database is locked"]


def test_a_file_that_an_uploader_was_told_not_to_send_counts_as_just_arrived(bench, programs):
    for program in programs[:2]:
        bench.age(program, 40)
    offered = [digest_of(programs[0])]
    assert bench.with_store(lambda store: missing_digests(store.catalog.database, offered)) == []
    assert [build["build_id"] for build in bench.gc("--max-age=30d")["deleted"]] == [programs[1].id]
