"""What a cache keeps when it cannot keep everything, and how it counts what it has."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.store.cache import space
from indexer.store.cache.derived import CacheRefusedError
from tests.store.test_derived import CONTENT, make_cache
from tests.support.tools import write_files

SECTION = len(CONTENT)


class Inflater:
    def __init__(self):
        self.count = 0

    def __call__(self):
        self.count += 1
        return [CONTENT]


def age(directory, seconds):
    for path in [*directory.glob("cache/*/*"), *directory.glob("tmp/*")]:
        os.utime(path, (time.time() - seconds,) * 2)


def cause(cache):
    return (problem := cache.health().problem) and problem.cause


@pytest.fixture
def listings(monkeypatch):
    made, list_cache = [], space.list_cache
    monkeypatch.setattr(space, "list_cache", lambda root: made.append(root) or list_cache(root))
    return made


@pytest.mark.parametrize("budget", [0, 1000, 1 << 30])
def test_workers_that_need_a_section_at_once_inflate_it_once(tmp_path, budget):
    inflate, start = Inflater(), threading.Barrier(4)

    def work(_):
        start.wait()
        return make_cache(tmp_path, budget).hold("aa-section-1", SECTION, inflate)

    with ThreadPoolExecutor(4) as threads:
        assert [file.whole() == CONTENT for file in threads.map(work, range(4))] == [True] * 4
    assert inflate.count == 1
    assert make_cache(tmp_path).size() <= budget


def test_a_section_in_use_gives_way_to_a_table_but_is_not_lost(tmp_path):
    cache, inflate = make_cache(tmp_path, SECTION * 3 // 2), Inflater()
    held = cache.hold("aa-section-1", SECTION, inflate)
    age(tmp_path, 100)
    assert cache.keep("bb-symbols", CONTENT)
    assert not cache.has("aa-section-1")
    cache.space.overflow.sweep()
    cache.hold("aa-section-1", SECTION, inflate).release()
    held.release()
    cache.space.overflow.sweep()  # between two jobs of a request
    cache.hold("aa-section-1", SECTION, inflate).release()
    assert inflate.count == 1
    age(tmp_path, 100)
    cache.space.overflow.sweep()
    assert not os.listdir(tmp_path / "tmp")


def test_a_section_displaces_only_what_is_spare(tmp_path):
    cache = make_cache(tmp_path, SECTION * 5 // 2)
    cache.keep("aa-symbols", CONTENT)
    age(tmp_path, 100)
    first = cache.hold("bb-section-1", SECTION, Inflater())
    cache.hold("cc-section-1", SECTION, Inflater())
    assert cache.kept_among(["aa-symbols", "bb-section-1", "cc-section-1"]) == {
        *("aa-symbols", "bb-section-1")
    }
    first.release()
    age(tmp_path, 100)
    cache.hold("dd-section-1", SECTION, Inflater())
    assert cache.kept_among(["aa-symbols", "bb-section-1", "dd-section-1"]) == {
        *("aa-symbols", "dd-section-1")
    }


def test_shards_displace_only_tables_that_are_out_of_use(tmp_path):
    cache = make_cache(tmp_path, SECTION * 3 // 2)
    assert cache.keep("aa-frames-0", CONTENT) and cause(cache) is None
    with pytest.raises(CacheRefusedError, match=r"cache_size is 878\.9 KiB"):
        cache.require_room(SECTION)
    assert not cache.keep("bb-frames-0", CONTENT)
    assert cache.has("aa-frames-0") and cause(cache) == "too_small"
    age(tmp_path, 3600)
    assert cache.keep("bb-frames-0", CONTENT) and not cache.has("aa-frames-0")
    make_cache(tmp_path, 3 * SECTION).space.ledger.record_budget()
    assert cause(cache) is None


def test_writes_do_not_list_the_cache(tmp_path, listings):
    for number in range(200):
        assert make_cache(tmp_path).keep(f"{number:02x}-units", bytes(number))
    cache = make_cache(tmp_path)
    cache.discard(["0a", "0b-units"])
    assert len(listings) == 1
    on_disk = [path.stat().st_size for path in tmp_path.glob("cache/*/*")]
    assert (len(on_disk), cache.health().size) == (198, sum(on_disk))


def test_a_full_cache_is_listed_once_for_many_writes(tmp_path, listings):
    cache = make_cache(tmp_path, 320 * 120)
    for number in range(420):
        assert cache.keep(f"aa{number}-units", bytes(100))
    assert len(listings) <= 11
    assert cache.size() <= 320 * 120


def test_the_total_heals_after_a_kill(tmp_path):
    script = f"""if True:
        import os, pathlib
        from tests.store.test_derived import make_cache
        cache = make_cache(pathlib.Path({str(tmp_path)!r}), 1000)
        cache.hold("aa-section-1", 900, lambda: os.kill(os.getpid(), 9))"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    cache = make_cache(tmp_path, None)
    assert cache.health().size == 920
    assert cache.keep("bb-units", bytes(500)) and cause(cache) is None
    assert cache.health().size == 520
    assert [path.name for path in cache.root.rglob("*") if path.is_file()] == ["bb-units.v1"]


@pytest.mark.parametrize("content", [b"", b"\xff" * 512, b'{"total": "many"}'])
def test_a_torn_ledger_is_made_again(tmp_path, content):
    make_cache(tmp_path).keep("aa-units", bytes(100))
    (tmp_path / "cache.ledger").write_bytes(content)
    assert make_cache(tmp_path).keep("bb-units", bytes(100))
    assert make_cache(tmp_path).health().size == 240


def test_a_cache_without_a_recorded_budget_is_not_cut_to_the_default(tmp_path):
    (tmp_path / "cache/aa").mkdir(parents=True)
    with (tmp_path / "cache/aa/aa-units.v1").open("wb") as sparse:
        sparse.truncate(30 << 30)
    cache = make_cache(tmp_path, None)
    cache.trim()
    assert cache.has("aa-units") and cache.budget() == 30 << 30


def test_a_broken_link_is_reported_until_its_target_exists(tmp_path):
    (tmp_path / "cache").symlink_to(tmp_path / "elsewhere")
    cache = make_cache(tmp_path)
    assert not cache.keep("aa-units", b"table") and cause(cache) == "unwritable"
    (tmp_path / "elsewhere").mkdir()
    assert cause(cache) is None and cache.keep("aa-units", b"table")


def test_a_subdirectory_that_a_worker_could_not_write_is_reported(tmp_path):
    write_files(tmp_path, {"cache/aa": "in the way"})
    cache = make_cache(tmp_path)
    assert cause(cache) is None and not cache.keep("aa-units", b"table")
    assert cache.health().problem.message.endswith("cache/aa: Not a directory")
    (tmp_path / "cache/aa").unlink()
    assert cause(cache) is None


def test_a_table_that_is_not_kept_is_lent_to_other_workers_for_a_while(tmp_path):
    cache, other = make_cache(tmp_path, 0), make_cache(tmp_path, 0)
    assert not cache.keep("aa-symbols", CONTENT)
    cache.lend("aa-symbols", CONTENT)
    assert other.read("aa-symbols") == CONTENT
    assert cache.size() == 0
    age(tmp_path, 3600)
    cache.space.overflow.sweep()
    assert other.read("aa-symbols") is None
