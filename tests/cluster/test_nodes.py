"""Several nodes on one catalog and one bucket."""

import asyncio
import json
import os
import re
import signal
import subprocess
import threading

import pytest

from indexer.base.errors import StoreError
from indexer.store.blobs.bucket import Bucket
from indexer.store.blobs.bucket_blobs import BucketBlobs
from indexer.store.catalog.drivers.postgres import PostgresDatabase
from indexer.store.catalog.removal import SweptError, remove_unused
from indexer.store.catalog.schema import MIGRATIONS
from indexer.store.maintenance.verify import verify
from tests.cluster.support import Place, functions
from tests.cluster.test_contract import publish
from tests.store.test_migrations import NEXT
from tests.support import tools
from tests.support.meter import metered
from tests.support.product import COMMAND, wait_until


def test_an_upload_and_a_deletion_reach_a_node_that_remembers_otherwise(shared, sample):
    token, route = shared.token(), f"/buildid/{sample.build_id}/debuginfo"
    with shared.serving() as one, shared.node("second").serving() as other:
        assert [other.get(route).status for _ in range(2)] == [404, 404]
        assert one.request("PUT", "/upload/prog", sample.full.read_bytes(), token).status == 200
        wait_until(lambda: other.get(route).body == sample.full.read_bytes(), 10)
        assert one.request("DELETE", f"/buildid/{sample.build_id}", None, token).status == 204
        wait_until(lambda: other.get(route).status == 404, 10)
        shared.run("token", "revoke", "admin")
        wait_until(lambda: other.request("DELETE", "/buildid/abcd", None, token).status == 401, 10)


def test_parts_ranges_shared_tables_and_the_caches_bound(shared, minio, sample, tree):
    build_id, content = sample.variant(1, padding=20 << 20)
    leaf, route = tools.address_of(sample.full, "leaf"), f"/buildid/{build_id}/debuginfo"
    tools.write_files(tree, {"large": content})
    with metered(minio.port) as meter:
        through = {"AWS_ENDPOINT_URL": meter.url}
        shared.run("index", tree, env=through)
        assert sum("partNumber=" in request for request in meter.requests) == 2
        with shared.node("second").serving(**through) as server:
            meter.reset()
            module = server.symbolize(build_id, [leaf])
            assert (functions(module), module["stats"]["units_decoded"]) == (["twice", "leaf"], 1)
            assert sum(meter.received) < len(content) / 20
            meter.reset()
            assert server.get(route).body == content
            assert len(meter.requests) < 15  # for 160 blocks
        with shared.node("small").serving(cache_size="2MB") as server:
            assert server.get(route).body == content
            cached = shared.node("small").data.glob("cache/*/*")
            assert sum(path.stat().st_size for path in cached) < 2_200_000
        shared.run("index", "--prepare", tree)
        with shared.node("third").serving(**through) as server:
            meter.reset()
            module = server.symbolize(build_id, [leaf])
            assert (functions(module), module["stats"]["units_decoded"]) == (["twice", "leaf"], 0)
            assert not any("/blobs/" in request for request in meter.requests)
            tables = [request[4:] for request in meter.requests if "/tables/" in request]
    assert len(tables) == 3
    for table in tables:
        minio.curl(f"s3:/{table}", "-X", "PUT", "-d", "damaged")
    answer = shared.node("fourth").json("symbolize", "--build-id", build_id, hex(leaf))
    assert re.findall(r'"function": "(\w+)"', json.dumps(answer)) == ["twice", "leaf"]


def test_a_blob_that_is_written_again_under_a_reader(shared, sample, tree):
    build_id, content = sample.variant(1, padding=1 << 20)
    route = f"/buildid/{build_id}/debuginfo"
    shared.run("index", tools.write_files(tree, {"a": content}))
    with shared.node("second").serving() as server:
        assert server.get(route, {"Range": "bytes=0-9"}).body == content[:10]
        shared.run("index", "--force", tree, env={"SYMSERVER_COMPRESSION_LEVEL": 19})
        assert server.get(route).body == content


def test_a_build_that_is_deleted_while_verify_reads_it(shared, sample, tree, monkeypatch):
    shared.run("index", tools.write_files(tree, {"a": sample.variant(1, padding=1 << 20)[1]}))
    read_range = Bucket.read_range

    def collect_and_read(*arguments):
        shared.node("second").run("gc", "--max-store-size=1B")
        return read_range(*arguments)

    monkeypatch.setattr(Bucket, "read_range", collect_and_read)
    result = shared.ask(lambda store: verify(store, 1, lambda size: None))
    assert (result.files, result.damaged) == (1, [])


def test_indexers_share_a_scan_and_take_over_from_a_dead_one(shared, postgres, minio, sample, tree):
    builds = dict(map(sample.variant, range(3)))
    for build_id, content in builds.items():
        # Each is large enough to be a job of its own.
        tools.write_files(tree, {build_id: content + bytes(16 << 20)})
    shared.token()

    def start(name, lease_time="60s"):
        command = [*COMMAND, "index", *shared.node(name).flags(), "--json", "--workers=1", tree]
        env = os.environ | {"SYMSERVER_LEASE_TIME": lease_time}
        return subprocess.Popen(command, stdout=subprocess.PIPE, env=env)

    def leases():
        return postgres.sql(shared.catalog, "SELECT holder FROM leases WHERE is_finished = 0")

    async def start_and_kill(store):
        # No file can be recorded meanwhile, though leases can be taken.
        blocker = await store.catalog.database._connector.connect()
        await blocker.execute("BEGIN; LOCK TABLE removals")
        with start("doomed", "2s") as doomed:
            wait_until(lambda: len(leases()) == 2)
            doomed.send_signal(signal.SIGKILL)
        await blocker.close()

    shared.ask(start_and_kill)
    with start("second") as second, start("third") as third:
        summaries = [json.loads(process.communicate(timeout=120)[0]) for process in (second, third)]
    assert sorted(id for summary in summaries for id in summary["build_ids"]) == sorted(builds)
    assert sum(summary["files_read"] for summary in summaries) == len(builds)
    for summary in summaries:
        counts = [summary[f"files_{what}"] for what in ("read", "read_elsewhere", "unchanged")]
        assert (sum(counts), summary["failed"]) == (len(builds), [])
    assert leases() == []


def test_a_removal_on_its_way_keeps_the_row_out_though_gc_has_lost_its_lock(shared, monkeypatch):
    remove, entered, may_go_on = BucketBlobs.remove, threading.Event(), threading.Event()

    def slow_remove(blobs, digests):
        entered.set()
        may_go_on.wait(60)
        remove(blobs, digests)

    async def refer(store, digest):
        async with store.catalog.referring_to([digest]):
            pass

    async def work(collector):
        async with shared.node("second").open() as writer:
            digest = publish(writer, b"content")
            database, blobs = collector.catalog.database, collector.storage.blobs
            removal = asyncio.create_task(remove_unused(database, blobs, [digest]))
            await asyncio.to_thread(entered.wait, 60)
            writing = asyncio.create_task(refer(writer, publish(writer, b"content")))
            await refer(writer, publish(writer, b"another is not held up"))
            await asyncio.sleep(0.3)
            may_go_on.set()
            assert await removal == {digest}
            with pytest.raises(SweptError):
                await writing

    monkeypatch.setattr(BucketBlobs, "remove", slow_remove)
    shared.ask(work)


def test_a_removal_between_the_check_and_the_row_is_noticed(shared, monkeypatch):
    has_all = BucketBlobs.has_all

    def check_then_collect(blobs, digests):
        found = has_all(blobs, digests)
        shared.node("second").ask(lambda s: remove_unused(s.catalog.database, blobs, digests))
        return found

    async def work(store):
        with pytest.raises(SweptError):
            async with store.catalog.referring_to([publish(store, b"content")]):
                pass

    monkeypatch.setattr(BucketBlobs, "has_all", check_then_collect)
    shared.ask(work)


def test_many_create_and_migrate_at_once_and_an_older_node_stops_writing(postgres):
    url = postgres.new_catalog()

    async def open_all(migrations):
        return await asyncio.gather(*(PostgresDatabase.open(url, migrations) for _ in range(4)))

    async def work():
        old, new = await open_all(MIGRATIONS), await open_all(NEXT)
        try:
            assert await new[0].fetch("SELECT note FROM properties") == []
            with pytest.raises(StoreError, match="upgrade symserver"):
                async with old[0].transaction():
                    pass
            with pytest.raises(StoreError, match="absent"):
                await PostgresDatabase.open(url, (*NEXT, ("DROP TABLE pins", "DROP TABLE absent")))
            assert await new[0].fetch("SELECT * FROM pins") == []
        finally:
            await asyncio.gather(*(database.close() for database in (*old, *new)))

    asyncio.run(work())


def test_wrong_places_are_named(shared, postgres, minio, sample, tmp_path):
    shared.run("index", sample.full)
    local, mixed = Place(tmp_path / "local"), Place(tmp_path / "mixed", None, minio.new_blobs())
    for place in (local, mixed):
        place.run("index", sample.full)
    for place, cause in {
        Place(shared.data, shared.catalog): "files are not in",
        Place(shared.data, shared.catalog, minio.new_blobs()): "files are not in",
        Place(shared.data, shared.catalog, mixed.blobs): "belongs to another catalog",
        Place(local.data, postgres.new_catalog()): "belongs to another catalog",
        Place(local.data, None, minio.new_blobs()): "symserver migrate",
        Place(mixed.data): "give --blobs",
        Place(shared.data, postgres.url("typo")): 'database "typo" does not exist',
        Place(shared.data, "postgresql://a:hunter2@127.0.0.1:port/b"): "URL is not valid",
        Place(shared.data, shared.catalog, "s3://absent"): "s3://absent does not exist",
        Place(tmp_path / "new", None, "s3://absent"): "s3://absent does not exist",
    }.items():
        with pytest.raises(StoreError, match=cause) as caught:
            place.ask(lambda store: asyncio.sleep(0))
        assert "hunter2" not in str(caught.value)
    wrong_key = {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "refuses access" in shared.run("status", env=wrong_key, status=1).stderr
    assert "no store" in Place(shared.data, postgres.new_catalog()).run("gc", status=1).stderr
    assert "--catalog must" in Place(local.data, "mysql://a:hunter2@b").run("gc", status=2).stderr
