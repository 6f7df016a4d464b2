"""`gc` of more builds than one page of its plan holds."""

import pytest

from indexer.base import progress
from indexer.inputs.options import Retention
from indexer.retention import deletion, plan
from indexer.store.catalog.drivers.sqlite import SqliteDatabase, SqliteTransaction
from tests.retention.support import DAY, NO_SOURCES, Bench
from tests.support import archives
from tests.support.product import index
from tests.support.tools import shell

IDS = [f"{number * 37 % 60:02x}{'5' * 38}" for number in range(60)]  # in the order of their use
MONTH = Retention(max_age=30 * DAY)


@pytest.fixture(scope="module")
def many(programs, tmp_path_factory):
    tree, original = tmp_path_factory.mktemp("many"), programs[0]
    content = original.path.read_bytes()
    builds = {id: content.replace(bytes.fromhex(original.id), bytes.fromhex(id)) for id in IDS}
    bench = Bench(tree / "data")
    index(bench.data, archives.make_tar(tree / "a.tar", builds), env=NO_SOURCES)
    for number, build_id in enumerate(IDS):
        bench.sql("UPDATE files SET added_at = ? WHERE build_id = ?", 1000 + number, build_id)
    return bench.data


@pytest.fixture
def bench(many, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_UNITS_PER_PAGE", 10)
    monkeypatch.setattr(plan, "_UNITS_PER_LISTING", 20)
    shell(f"cp -a {many} data", tmp_path)
    return Bench(tmp_path / "data")


def collect(bench, retention, **options):
    return bench.with_store(lambda store: deletion.collect(store, retention, **options))


def keeping(bench, build_ids):
    sizes = dict(bench.sql("SELECT build_id, stored_size FROM files"))
    return Retention(max_store_size=sum(sizes[build_id] for build_id in build_ids))


class AfterEachPage(progress.Progress):
    def __init__(self, act):
        self.advance = lambda stage, amount: act()


def test_deletion_starts_with_the_first_page_and_says_how_far_it_is(bench, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    seen = []
    logged = progress.LoggedProgress(lambda line: seen.append((line, len(bench.blobs()))))
    collect(bench, MONTH, progress=logged)
    assert seen == [(f"Deleting: {n / 60:.0%} done", 60 - n) for n in range(10, 61, 10)]


def test_the_order_and_the_dry_run_hold_across_pages(bench):
    # Build 2 is claimed by build 33, and so must wait for it. Build 5 is pinned, and 7 was used.
    bench.sql("INSERT INTO needs SELECT ?, id FROM files WHERE build_id = ?", IDS[2], IDS[33])
    bench.sql(
        "UPDATE files SET facts = json_set(facts, '$.needs', json_array(?)) WHERE build_id = ?",
        *(IDS[2], IDS[33]),
    )
    bench.sql("INSERT INTO pins VALUES (?)", IDS[5])
    bench.sql("INSERT INTO uses VALUES (?, 5000)", IDS[7])
    retention = keeping(bench, [IDS[5], IDS[7], *IDS[45:]])
    foretold = collect(bench, retention, dry_run=True)
    assert collect(bench, retention) == foretold
    order = [0, 1, 3, 4, 6, *range(8, 34), 2, *range(34, 45)]
    assert [build.build_id for build in foretold.deleted] == [IDS[number] for number in order]
    assert foretold.stored_size == retention.max_store_size


@pytest.mark.parametrize("others", [15, 35])
def test_what_another_gc_frees_meanwhile_counts(bench, others):
    def delete_as_another():
        bench.sql("DELETE FROM files WHERE added_at < ?", 1000 + others)

    collect(bench, keeping(bench, IDS[45:]), progress=AfterEachPage(delete_as_another))
    assert bench.sql("SELECT build_id FROM files ORDER BY added_at") == [(id,) for id in IDS[45:]]


def test_queries_go_by_the_page_and_leave_the_lookups_connection_alone(bench, monkeypatch):
    monkeypatch.setattr(plan, "_UNITS_PER_PAGE", 60)
    monkeypatch.setattr(plan, "_UNITS_PER_LISTING", 100)
    asked = []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(self, query, *parameters):
            asked.append(((owner, name), query))
            return real(self, query, *parameters)

        monkeypatch.setattr(owner, name, watched)

    async def work(store):
        watch(SqliteDatabase, "fetch")
        watch(SqliteDatabase, "fetch_long")
        watch(SqliteTransaction, "fetch")
        return await deletion.collect(store, MONTH)

    assert len(bench.with_store(work).deleted) == 60
    assert len(asked) < 60
    beside_lookups = [query for way, query in asked if way == (SqliteDatabase, "fetch")]
    assert all(" IN (?" in query or "name = ?" in query for query in beside_lookups)
