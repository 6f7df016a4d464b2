"""What `gc` and `pin` delete and keep."""

import time

import pytest

from indexer.store.catalog.origins import FileOrigin, OriginKind, Trust
from indexer.store.catalog.records import Offer, StoredSource
from tests.retention.support import DAY, NO_SOURCES, Bench, digest_of, make_program
from tests.support.product import index
from tests.support.tools import address_of, build_id, shell


def test_age_pins_and_rescans(bench, programs):
    old, pinned, recent = programs
    for program, days in zip(programs, (40, 50, 20), strict=True):
        bench.age(program, days)
    assert bench.gc()["deleted"] == []
    bench.run("pin", pinned.id.upper())
    assert bench.gc_as_foretold("--max-age", "30d") == [old.id]
    assert index(bench.data, old.path.parent, env=NO_SOURCES)["files_added"] == 0
    assert bench.holds_only(pinned, recent)

    assert bench.run("pin").stdout == f"{pinned.id}\n"
    bench.run("pin", "--remove", pinned.id)
    assert bench.run("gc", "--max-age", "30d").stdout.startswith(pinned.id)
    forced = index(bench.data, "--force", old.path.parent, env=NO_SOURCES)
    assert sorted(forced["build_ids"]) == [old.id, pinned.id]


def test_size_takes_what_was_used_longest_ago_with_its_tables(bench, programs):
    asked, idle, recent = programs

    def ask(program):
        bench.run("symbolize", "--build-id", program.id, f"{address_of(program.path, 'main'):x}")
        return set(bench.data.glob("cache/*/*"))

    idle_tables = ask(idle)
    bench.sql("DELETE FROM uses")
    for program, days in zip(programs, (9, 5, 1), strict=True):
        bench.age(program, days)
    asked_tables = ask(asked) - idle_tables
    assert idle_tables and asked_tables
    assert bench.gc_as_foretold("--max-store-size", f"{bench.size(asked, recent)}B") == [idle.id]
    assert bench.holds_only(asked, recent)
    assert set(bench.data.glob("cache/*/*")) == asked_tables

    bench.run("pin", recent.id)
    assert "stays above max_store_size" in bench.run("gc", "--max-store-size", "1B").stderr
    assert bench.holds_only(recent)


@pytest.mark.parametrize("dwz", ["dwz", "dwz -5"])
def test_a_dwz_file_goes_with_its_last_build(tmp_path, dwz):
    shared = "#include <stdio.h>\nFILE *file;"
    first, last = (make_program(tmp_path, number, extra=shared) for number in range(2))
    shell(f"{dwz} -m common prog0 prog1", tmp_path)
    common, bench = tmp_path / "common", Bench(tmp_path / "data")
    index(bench.data, first.path, last.path, common, env=NO_SOURCES)
    bench.age(first, 40)
    bench.age(common, 90)
    assert bench.gc_as_foretold("--max-age", "30d") == [first.id]
    assert bench.holds_only(last, common)
    bench.age(last, 40)
    bench.age(common, 1)
    companions = [build_id(common)] if dwz == "dwz" else []
    assert bench.gc_as_foretold("--max-age", "30d") == [last.id, *companions]
    assert bench.holds_only()


def test_a_dwo_goes_with_its_build_but_a_program_claimed_as_companion_does_not(bench, programs):
    tree, victim = bench.data.parent, programs[0]
    split = make_program(tree, 7, "-gsplit-dwarf")
    (tree / "link").write_bytes(b"alt\0" + bytes.fromhex(victim.id))
    shell("objcopy --add-section .gnu_debugaltlink=link prog7", tree)
    [dwo] = tree.glob("*.dwo")
    assert index(bench.data, split.path, dwo, env=NO_SOURCES)["files_added"] == 2
    assert (victim.id,) in bench.sql("SELECT companion FROM needs")
    bench.age(split, 40)
    assert bench.gc_as_foretold("--max-age", "30d") == [split.id]
    assert bench.holds_only(*programs)


def test_sources_go_with_the_last_build_and_unused_offers_by_age(bench, programs):
    first, second, third = programs

    def source(content, package):
        blob = bench.put_blob(content)
        origin = FileOrigin(OriginKind.SCAN, package, 0, (content.decode(),))
        return StoredSource(*blob[1:], Trust.SCANNED, origin, f"/{content.decode()}")

    own, shared, unnamed = (source(text, "/a.rpm") for text in (b"own", b"shared", b"unnamed"))
    snapshot, old, new = source(b"snap", "/snap"), source(b"old", "/b.rpm"), source(b"new", "/c")

    async def fill(store):
        offers = [Offer(offered, False) for offered in (own, shared, unnamed, old, new)]
        await store.catalog.record([], [], offers)
        await store.sources.link(digest_of(first), [own, shared, snapshot])
        await store.sources.link(digest_of(second), [shared])

    bench.with_store(fill)
    bench.sql("UPDATE offered_sources SET added_at = 1 WHERE name <> '/new'")
    bench.age(first, 40)
    assert bench.gc_as_foretold("--max-age", "30d") == [first.id]
    assert bench.holds_only(second, third, b"own", b"shared", b"unnamed", b"new")
    bench.age(second, 40)
    assert bench.gc_as_foretold("--max-age", "30d") == [second.id]
    assert bench.holds_only(third, b"new")
    bench.sql("UPDATE offered_sources SET added_at = 1")
    assert bench.gc_as_foretold("--max-store-size", f"{bench.size(third)}B") == []
    assert bench.holds_only(third)


def test_leftovers_are_swept(bench, programs):
    bench.age(programs[0], 9)
    bench.put_blob(b"a crash left this", days=2)
    bench.put_blob(b"a scan is storing this")
    assert bench.gc_as_foretold() == []
    assert bench.holds_only(*programs, b"a scan is storing this")
    table = bench.data / "cache/ab/abcd-units.v1"
    table.parent.mkdir(parents=True)
    table.write_bytes(bytes(100))
    bench.run("gc", env={"SYMSERVER_CACHE_SIZE": 99})
    assert not table.exists()


def test_the_blobs_of_a_lost_catalog_are_kept(bench, programs):
    shell(f"rm catalog.sqlite*; touch -d @{int(time.time() - 9 * DAY)} blobs/*/*", bench.data)
    index(bench.data, programs[0].path, env=NO_SOURCES)
    assert "kept 2 files in blobs/" in bench.run("gc").stderr
    assert bench.holds_only(*programs)
    found = index(bench.data, bench.data / "blobs", env=NO_SOURCES)["build_ids"]
    assert sorted(found) == [program.id for program in programs[1:]]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["gc", "--max-age", "30"], 2, "with its unit"),
        (["gc", "--max-store-size", "500"], 2, "with its unit"),
        (["gc", "--max-age", "soon"], 2, "--max-age must be a time"),
        (["pin", "xyz"], 2, "hex digits"),
        (["pin", "--remove"], 2, "needs a BUILD-ID"),
        (["pin", "--remove", "abcd"], 1, "not pinned"),
        (["pin", "abcd"], 0, "not stored"),
    ],
)
def test_mistakes_are_named(bench, arguments, status, message):
    assert message in bench.run(*arguments, status=status).stderr
