"""What every catalog and every blob store must do, in each pairing."""

import asyncio
import contextlib
import hashlib
import os
import random
from urllib.parse import quote

import pytest

from indexer.base.limits import Limits
from indexer.inputs.options import Retention
from indexer.retention.deletion import collect
from indexer.store.blobs.protocol import MissingBlobError, open_content, stage
from indexer.store.catalog import quarantine
from indexer.store.catalog.change_log import REPOSITORIES_KEY
from indexer.store.catalog.removal import SweptError, remove_unused
from indexer.store.catalog.repositories import indexes
from indexer.store.catalog.repositories.indexes import IndexSummary, RepositoryRecord
from indexer.store.manifest import find_build
from symserver.artifacts.build_search import search_builds
from symserver.wire.inventory.search import words_of
from tests.cluster.support import Place, functions
from tests.support import archives, tools
from tests.support.file_server import FileServer
from tests.support.repositories_apt import make_debs, sources_line
from tests.support.repositories_apt import publish as publish_debs
from tests.support.searched_files import QUERIES, write_searched_files


def publish(store, content):
    blob = stage([content], store.directory / "staged", 1, None)
    store.storage.blobs.publish([blob])
    return blob.digest


def test_blobs(place):
    chance = random.Random(0)
    contents = [b"", b"short", chance.randbytes(131_000), chance.randbytes(3_000_000)]

    async def work(store):
        blobs = store.storage.blobs
        digests = [publish(store, content) for content in contents]
        for digest, content in zip(digests, contents, strict=True):
            stored = place.stored(content)
            assert archives.run("zstd", "-dc", stdin=stored) == content
            for source in (blobs, blobs, blobs.uncached()):
                with contextlib.closing(source.open(digest)) as reader:
                    for _ in range(30):
                        at, length = chance.randrange(len(stored) + 9), chance.randrange(600_000)
                        assert reader.read(at, length) == stored[at : at + length]
            whole = open_content(blobs, digest)
            assert whole.read(0, whole.size) == content
        blobs.remove(digests[:1] * 2)
        assert blobs.has_all(digests[1:]) and not blobs.has_all(digests)
        assert {blob.digest for page in blobs.pages() for blob in page} == set(digests[1:])
        with pytest.raises(MissingBlobError):
            blobs.uncached().open(digests[0])

    place.ask(work)


def test_writers_take_turns_and_others_hear_of_it(place):
    async def add_one(database, fails=False):
        async with database.transaction() as transaction:
            [(count,)] = await transaction.fetch("SELECT count(*) FROM pins")
            await asyncio.sleep(0.005)
            await transaction.fetch("INSERT INTO pins VALUES (?)", str(count))
            if fails:
                raise KeyError

    async def work(one):
        async with place.open() as other:
            databases = [one.catalog.database, other.catalog.database]
            with pytest.raises(KeyError):
                await add_one(databases[0], fails=True)
            await asyncio.gather(*map(add_one, databases * 10))
            assert await databases[0].fetch("SELECT count(*) FROM pins") == [(20,)]
            await asyncio.sleep(0.3)
            before = [database.generation() for database in databases]
            await add_one(databases[0])
            assert databases[0].generation() != before[0]
            async with asyncio.timeout(10):
                while databases[1].generation() == before[1]:
                    await asyncio.sleep(0.02)

    place.ask(work)


def test_a_blob_that_gc_took_gets_no_row(place):
    async def work(store):
        digest = publish(store, b"content")
        assert await remove_unused(store.catalog.database, store.storage.blobs, [digest]) == {
            digest
        }
        with pytest.raises(SweptError):
            async with store.catalog.referring_to([digest]):
                pass
        async with store.catalog.referring_to([publish(store, b"content")]):
            pass

    place.ask(work)


def test_the_life_of_builds(place, sample, tree):
    program = tools.build_program(tree / "app", "gcc -O2 -g -gsplit-dwarf")
    build_id, leaf = tools.build_id(program), tools.address_of(program, "leaf")
    packed_id, packed = sample.variant(1, padding=600_000)
    odd_id, odd = sample.variant(2)
    source = sample.full.with_name("a.c")
    chance = random.Random(0)
    long_path = "/".join(chance.randbytes(100).hex() for _ in range(15))
    archives.make_deb(
        tree / "shop_1_amd64.deb", {"usr/bin/till": packed, "usr/src/b.c": b"int b;\n"}, "gz"
    )
    archives.make_tar(tree / "src.tar", {str(source)[1:]: source.read_bytes()})
    tools.write_files(tree, {os.fsdecode(b"caf\xe9'"): odd, long_path: odd, "cut": odd[:999]})
    token = place.token()
    assert {build_id, packed_id, odd_id} == set(place.json("index", tree, status=1)["build_ids"])
    assert place.json("index", "--prepare", tree)["files_added"] == 0

    with place.serving(tree / "app") as server:

        def ids(route, field):
            return {
                each.get("build_id") or each["buildid"] for each in server.get(route).json()[field]
            }

        assert functions(server.symbolize(build_id, [leaf])) == ["twice", "leaf"]
        route = f"/buildid/{packed_id}/debuginfo"
        assert server.get(route).body == packed
        assert server.get(route, {"Accept-Encoding": "zstd"}).body == place.stored(packed)
        assert server.get(route, {"Range": "bytes=300000-300009"}).body == packed[300_000:300_010]
        assert server.get(f"/buildid/{packed_id}/section/.comment").body.startswith(b"GCC")
        assert server.get(f"/buildid/{packed_id}/source{source}").body == source.read_bytes()
        assert server.get(f"/buildid/{packed_id}/source/{quote(long_path)}").status == 404
        assert server.get(f"/buildid/{build_id}").json()["sources"] == len(tools.SOURCES)
        assert ids("/search?q=shop", "builds") == ids("/builds?file=till", "builds") == {packed_id}
        assert ids(f"/search?q={odd_id[:7]}", "builds") == {odd_id}
        assert ids("/search?q=a%00", "builds") == set()
        assert ids("/metadata?key=glob&value=/usr/bin/*", "results") == {packed_id}
        assert ids(f"/metadata?key=file&value={program}", "results") == {build_id}
        assert ids(f"/metadata?key=buildid&value={odd_id}", "results") == {odd_id}
        status = server.get("/status").json()
        assert (status["builds"], status["failed_count"]) == (3, 1)

        new_id, new = sample.variant(3)
        wanted = {"sha256": [hashlib.sha256(content).hexdigest() for content in (new, odd)]}
        assert (
            server.post("/uploads/missing", wanted, token).json()["missing"] == wanted["sha256"][:1]
        )
        assert server.get(f"/buildid/{new_id}/debuginfo").status == 404
        archive = archives.make_tar(tree.with_name("new.tar"), {"new": new, "a.c": b"int a;\n"})
        assert server.request("PUT", "/upload/new.tar", archive.read_bytes(), token).status == 200
        assert server.get(f"/buildid/{new_id}/debuginfo").body == new
        assert server.request("DELETE", f"/buildid/{new_id}", None, token).status == 204
        assert server.get(f"/buildid/{new_id}/debuginfo").status == 404

    place.run("pin", odd_id)
    assert place.run("pin").stdout.split() == [odd_id]

    async def set_aside_and_collect(store):
        database, limits = store.catalog.database, Limits(max_worker_deaths=1)
        manifest = (await find_build(store.catalog, odd_id)).manifest
        await quarantine.note_death(database, manifest, limits, await database.now(), "a\0b")
        assert [each.build_id for each in await quarantine.list_all(database)] == [odd_id]
        report = await collect(store, Retention(max_store_size=1))
        return report, [blob.digest for page in store.storage.blobs.pages() for blob in page]

    report, left = place.ask(set_aside_and_collect)
    assert {build.build_id for build in report.deleted} == {build_id, packed_id}
    assert left == [hashlib.sha256(odd).hexdigest()]


@pytest.mark.parametrize("place", ["sqlite directory", "postgres directory"], indirect=True)
def test_search(place, tree, tmp_path):
    ids = write_searched_files(tree, tmp_path)
    names = {build_id: name for name, build_id in ids.items()}
    place.run("index", "--workers=1", tree)

    async def search_all(store):
        found = {}
        for query in QUERIES:
            answer = await search_builds(store.catalog, words_of(query.format_map(ids)))
            assert answer.complete, query
            found[query] = [names[build.build_id] for build in answer.builds]
        return found

    assert place.ask(search_all) == QUERIES


def test_a_large_package_is_stored_replaced_and_collected_in_pieces(place, sample, tree):
    build_id, content = sample.variant(1)
    for first in (0, 5):
        sources = {f"src/{n}.c": b"int a;" for n in range(first, first + 501)}
        archives.make_tar(tree / "a.tar", {"program": content, **sources})
        assert place.json("index", tree)["elf_files"] == 1
    offers = place.ask(lambda store: store.sources.offered_by(str(tree / "a.tar")))
    assert {offer.source.name for offer in offers} == {f"/{name}" for name in sources}
    report = place.ask(lambda store: collect(store, Retention(max_age=86400, max_store_size=1)))
    assert ([build.build_id for build in report.deleted], report.stored_size) == ([build_id], 0)


def test_damage_is_refused_named_and_healed(place, sample, tree):
    builds = dict(sample.variant(number, padding=600_000) for number in range(2))
    place.run("index", tools.write_files(tree, builds), "--source-root", sample.full.parent)
    flipped, emptied = builds.values()
    place.overwrite(tools.SOURCES["a.c"].encode(), b"no zstd")
    stored = place.stored(flipped)
    place.overwrite(flipped, stored[:200_000] + b"flip" + stored[200_004:])
    place.overwrite(emptied, b"")
    with place.serving() as server:
        for build_id in builds:
            answer = server.get(f"/buildid/{build_id}/debuginfo", {"Accept-Encoding": "zstd"})
            assert answer.status == 503 and "damaged" in answer.json()["error"]["message"]
        damaged = place.json("verify", status=1)["damaged"]
        assert sorted(each["build_id"] for each in damaged) == sorted([*builds] * 2)
        place.run("index", tree)
        assert {id: server.get(f"/buildid/{id}/debuginfo").body for id in builds} == builds


def test_nodes_share_an_index_and_one_refreshes_it_for_all(shared, tmp_path):
    debs = make_debs(tmp_path / "shop")
    with FileServer(publish_debs(tmp_path / "archive", debs.packages)) as files:
        flags = "--repository", sources_line(files.url)
        files.rate = 1000  # so that both start while the first index is on its way
        with shared.serving(*flags) as first, shared.node("second").serving(*flags) as second:
            for server in (second, first):
                [offer] = server.get(f"/buildid/{debs.build_id}").json()["offered"]
                assert offer["package"] == "shop-dbgsym"
        assert sum("Packages" in path for path in files.paths) == 1


def test_an_index_is_replaced_whole_and_survives_migration(place, tmp_path):
    content = random.Random(1).randbytes(100_000)
    unread = RepositoryRecord("key", "name")
    first = RepositoryRecord("key", "name", 1.5, 1.5, index=IndexSummary("a", "", None, 2, 3))
    later = RepositoryRecord("key", "name", 1e9, 1e9, index=IndexSummary("b", "s", 2e9, 4, 5))

    async def write(store):
        database = store.catalog.database
        abandoned = RepositoryRecord("other", "name", 1, error="down", failures=1)
        await indexes.record_refresh(database, abandoned, abandoned, None)
        await indexes.record_refresh(database, unread, first, b"first")
        await indexes.record_refresh(database, unread, later, b"from one who was overtaken")
        assert await indexes.list_repositories(database) == [abandoned, first]
        generation = database.generation()
        await indexes.record_refresh(database, first, later, content)
        assert database.generation() > generation
        assert database.has_changed([REPOSITORIES_KEY], generation)

    async def read(store):
        database = store.catalog.database
        assert await indexes.read_index(database, "key", "a") is None
        assert await indexes.read_index(database, "key", "b") == content
        assert await indexes.list_repositories(database) == [later]

    source = Place(tmp_path / "source")
    source.ask(write)
    if place.catalog and place.blobs:
        source.run("migrate", *place.flags("--to-")[1:])
    else:
        place.ask(write)
    place.ask(read)
