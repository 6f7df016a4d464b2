"""PostgreSQL's writers, one held open while another runs: who waits, and what comes of it."""

import asyncio

import pytest

from indexer.base.limits import Limits
from indexer.retention.deletion import KeptError, delete_build
from indexer.store.catalog import properties, quarantine
from indexer.store.catalog.database import retry_on_deadlock
from indexer.store.catalog.drivers.postgres import PostgresDatabase
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.records import Offer, StoredSource
from indexer.store.catalog.removal import remove_unused
from indexer.store.catalog.retention import note_uses, set_pinned
from indexer.store.catalog.tokens import Scope, Tokens
from indexer.store.catalog.uploads import missing_digests
from indexer.store.catalog.work_queue import open_queue
from indexer.store.manifest import find_build
from tests.cluster.catalog_rig import add, held_open, new_file, on_two_nodes, until
from tests.cluster.support import Place
from tests.cluster.test_contract import publish
from tests.store.test_migrations import NEXT


@pytest.fixture
def catalog(postgres, tmp_path):
    return Place(tmp_path, postgres.new_catalog())


async def race(store, first, second):
    """Checks that `second` waits for `first`, and returns what each returned or raised."""

    async def is_waiting():
        assert not task.done(), "it did not wait"
        return await store.catalog.database.fetch("SELECT 1 FROM pg_locks WHERE NOT granted")

    async with held_open(store, first) as held:
        task = asyncio.create_task(second)
        await until(is_waiting)
    return await asyncio.gather(held, task, return_exceptions=True)


def new_source(store, name):
    origin = FileOrigin(OriginKind.UPLOAD, "src.tar", 0, (name,))
    return StoredSource(publish(store, name.encode()), 1, 1, origin.kind.trust, origin, name)


def test_no_unrelated_writer_waits_for_an_open_one(catalog):
    async def steps(one, other):
        async with held_open(one, add(one, "aa")):
            # A deletion waits if its name happens to share a lock with the writer's. These do not.
            for store, build_id in ((one, "bb"), (other, "dd")):
                database = store.catalog.database
                file = await add(store, build_id)
                await store.sources.link(file.digest, [new_source(store, "/a.c")])
                assert await missing_digests(database, [file.digest]) == []
                await note_uses(database, [build_id])
                await set_pinned(database, [build_id], False)
                await properties.write(database, "name", "value")
                assert await Tokens(database).create(build_id, [Scope.READ])
                async with open_queue(database, 60, 1) as queue:
                    assert await queue.share({build_id: 1}, lambda _: asyncio.sleep(0)) == []
                assert await delete_build(store, build_id)
            assert await other.catalog.database.fetch("SELECT 1 FROM files") == []
        assert await other.catalog.database.fetch("SELECT build_id FROM files") == [("aa",)]

    on_two_nodes(catalog, steps)


def test_a_deletion_sees_what_an_open_writer_does_to_its_build(catalog):
    async def steps(one, other):
        database = one.catalog.database
        for build_id in ("aa", "bb", "cc", "dd"):
            await add(one, build_id)
        _, error = await race(one, set_pinned(database, ["aa"], True), delete_build(other, "aa"))
        assert isinstance(error, KeptError) and "pinned" in str(error)
        _, error = await race(one, add(one, "ee", needs=("bb",)), delete_build(other, "bb"))
        assert isinstance(error, KeptError) and "needed by build ee" in str(error)
        await race(one, add(one, "cc", "second"), delete_build(other, "cc"))
        assert await find_build(one.catalog, "cc") is None  # not half of it

        file, source = new_file(one, "dd"), new_source(one, "/a.c")
        linking = other.sources.link(file.digest, [source])
        assert await race(one, delete_build(one, "dd"), linking) == [True, None]
        file = await add(one, "ff")
        asking = missing_digests(other.catalog.database, [file.digest])
        assert await race(one, delete_build(one, "ff"), asking) == [True, [file.digest]]

        file = new_file(one, "0123")
        removal = remove_unused(other.catalog.database, other.storage.blobs, [file.digest])
        assert await race(one, one.catalog.record([file], []), removal) == [{file.digest}, set()]
        assert one.storage.blobs.has_all([file.digest])

    on_two_nodes(catalog, steps)


def test_two_writers_of_the_same_thing_act_as_if_in_turn(catalog):
    async def steps(one, other):
        stores, file = (one, other), new_file(one, "aa")
        databases = [store.catalog.database for store in stores]
        added = await race(one, *(store.catalog.record([file], []) for store in stores))
        assert added == [{file.digest}, set()]

        first, second = await race(one, *(Tokens(d).create("ci", [Scope.READ]) for d in databases))
        assert (first[:4], second) == ("sym_", None)

        offers = [[Offer(new_source(one, name), False)] for name in ("/old.c", "/new.c")]
        await race(one, *(s.catalog.record([], [], o) for s, o in zip(stores, offers, strict=True)))
        assert await one.sources.offered_by("upload:src.tar") == offers[1]

        manifest, limits = (await find_build(one.catalog, "aa")).manifest, Limits()
        await race(one, *(quarantine.note_death(d, manifest, limits, 1e12, "") for d in databases))
        assert await databases[0].fetch("SELECT deaths FROM worker_deaths") == [(2,)]

        async with open_queue(databases[0], 60, 1) as a, open_queue(databases[1], 60, 1) as b:
            claims = await race(one, a._claim(["piece"]), b._claim(["piece"]))
        assert claims == [(["piece"], [], []), ([], ["piece"], [])]

        _, newer = await race(one, add(one, "bb"), PostgresDatabase.open(catalog.catalog, NEXT))
        await newer.close()

    on_two_nodes(catalog, steps)


def test_the_loser_of_a_deadlock_tries_again(catalog):
    attempts = []

    async def steps(one, other):
        both_started = asyncio.Barrier(2)

        @retry_on_deadlock
        async def pin(database, first, second):
            attempts.append(first)
            statement = "INSERT INTO pins VALUES (?) ON CONFLICT DO NOTHING"
            async with database.transaction(locks=()) as transaction:
                await transaction.fetch(statement, first)
                if attempts.count(first) == 1:
                    await both_started.wait()
                await transaction.fetch(statement, second)

        await asyncio.gather(pin(one.catalog.database, *"ab"), pin(other.catalog.database, *"ba"))
        assert await one.catalog.database.fetch("SELECT * FROM pins ORDER BY 1") == [("a",), ("b",)]

    on_two_nodes(catalog, steps)
    assert len(attempts) == 3
