"""A package with too many members for one transaction."""

import asyncio
import contextlib
import json
import sqlite3

import pytest

from indexer.ingest.pipeline import receive
from indexer.inputs.options import ScanOptions
from indexer.inputs.spooled import SpooledFile
from indexer.store.catalog import sources
from indexer.store.catalog.drivers.write_turns import write_turn
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.origins import OriginKind
from indexer.store.spilled_set import SpilledSet
from tests.store.support import blob_path
from tests.support import archives
from tests.support.product import symserver

BUILDS, SOURCES = 520, 600


class KilledError(Exception):
    pass


@pytest.fixture(scope="module")
def builds(sample):
    return dict(map(sample.variant, range(BUILDS)))


@pytest.fixture(scope="module")
def package(builds, tmp_path_factory):
    return archives.make_tar(tmp_path_factory.mktemp("large") / "many.tar", builds)


def headers(numbers, text):
    return {f"/usr/include/{n}.h": f"int {text}{n};\n".encode() for n in numbers}


def sql(indexer, query):
    with contextlib.closing(sqlite3.connect(indexer.data / "catalog.sqlite")) as catalog:
        return catalog.execute(query).fetchall()


@contextlib.contextmanager
def before_commits(act):
    """Calls `act` before each transaction that gives rows to blobs, with that one's number."""
    referring_to, calls = Catalog.referring_to, []

    def observed(catalog, digests, *more, **options):
        calls.append(len(digests))
        act(len(calls))
        return referring_to(catalog, digests, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Catalog, "referring_to", observed)
        yield calls


def kill_before(fatal):
    def kill(number):
        if number == fatal:
            raise KilledError

    return before_commits(kill)


def test_rows_are_committed_in_pieces_and_the_visit_last(indexer, builds, package, monkeypatch):
    monkeypatch.setattr(sources, "_AWAITING_PER_PAGE", 300)
    seen = []
    query = "SELECT count(*), (SELECT count(*) FROM visits) FROM files"
    with before_commits(lambda _: seen.extend(sql(indexer, query))):
        summary = indexer.scan(package)
    assert seen == [(0, 0), (500, 0), (BUILDS, 0)]
    assert summary.build_ids == list(builds)
    assert (summary.files_read, summary.elf_files, summary.files_added) == (1, BUILDS, BUILDS)
    assert sql(indexer, "SELECT sum(awaits_sources) FROM files") == [(0,)]
    assert indexer.scan(package).files_unchanged == 1
    assert list((indexer.data / "tmp").iterdir()) == []

    # The visit of the whole reading must not vouch for a later one that was cut short.
    with kill_before(2), pytest.raises(ExceptionGroup):
        indexer.scan(package, force=True)
    assert sql(indexer, query) == [(BUILDS, 0)]


def test_the_next_scan_completes_what_a_kill_left(indexer, builds, package):
    with kill_before(2), pytest.raises(ExceptionGroup):
        indexer.scan(package)
    ids = list(builds)
    assert indexer.content(ids[499]) == builds[ids[499]]
    summary = json.loads(symserver("index", "--json", "--data", indexer.data, package).stdout)
    assert (summary["build_ids"], summary["builds_added"]) == (ids[500:], BUILDS - 500)
    assert indexer.content(ids[-1]) == builds[ids[-1]]


def test_a_large_package_that_proves_unsound_stores_nothing(indexer, package, tree):
    (tree / "cut.tar").write_bytes(package.read_bytes()[:-30_000])
    assert len(indexer.scan(tree).failed) == 1
    assert sql(indexer, "SELECT count(*) FROM files") == [(0,)]
    assert [*indexer.data.glob("blobs/*/*"), *indexer.data.glob("tmp/*")] == []


def test_an_upload_is_whole_though_gc_takes_a_blob_midway(indexer, workers, builds, package):
    last = list(builds)[-1]
    upload = SpooledFile(package, OriginKind.UPLOAD, "many.tar")
    with before_commits(lambda n: n == 2 and blob_path(indexer.data, builds[last]).unlink()):
        result = indexer.ask(lambda store: receive(store, workers[1], upload, ScanOptions()))
    assert [file.facts.build_id for file in result.files] == list(builds)
    assert len(result.new) == BUILDS
    assert indexer.content(last) == builds[last]


def test_offers_are_replaced_in_pieces_and_a_kill_loses_none(indexer, tree):
    def offered():
        return sorted(sql(indexer, "SELECT name, size FROM offered_sources"))

    old, new = headers(range(SOURCES), "old"), headers(range(50, SOURCES + 50), "newer")
    archives.make_tar(tree / "a.tar", old)
    with before_commits(lambda _: None) as sizes:
        indexer.scan(tree)
    assert sizes == [500, 100, 0]
    archives.make_tar(tree / "a.tar", new)
    with kill_before(2), pytest.raises(ExceptionGroup):
        indexer.scan(tree)
    assert [name for name, _ in offered()] == sorted(old)
    indexer.scan(tree)
    assert offered() == sorted((name, len(text)) for name, text in new.items())


def test_a_writer_that_waits_goes_before_the_next_piece(tmp_path):
    catalog, order = tmp_path / "catalog", []
    (tmp_path / "catalog-wal").touch()

    async def write(name):
        async with write_turn(catalog, 60):
            order.append(name)

    async def work():
        async with write_turn(catalog, 60):
            waiting = asyncio.create_task(write("upload"))
            await asyncio.sleep(0)
        await write("next piece")
        await waiting

    asyncio.run(work())
    assert order == ["upload", "next piece"]


def test_added_ids_keep_their_order_beyond_memory():
    ids = [f"{number * 7919 % 60_000:040x}" for number in range(60_000)]
    with contextlib.closing(SpilledSet()) as added:
        added.update(ids)
        added.update(ids[:10])
        assert (len(added), [item for page in added.pages() for item in page]) == (len(ids), ids)
