import os
import random

import pytest

from indexer.store.cache.derived import DamagedCacheError, DerivedCache
from indexer.store.cache.space import CacheSpace
from indexer.store.scratch import scratch_directory, sweep
from tests.store.support import flip_byte
from tests.support.tools import write_files

CONTENT = random.Random(2).randbytes(600_000)


def make_cache(directory, budget=1 << 30):
    return DerivedCache(CacheSpace.of_store(directory, budget))


def put(cache, key, chunks):
    return cache.hold(key, sum(map(len, chunks)), lambda: chunks)


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, len(CONTENT)])
def test_content_comes_back(tmp_path, size):
    cache, content = make_cache(tmp_path), CONTENT[:size]
    assert cache.read("aa1") is None
    put(cache, "aa1", [content[:1001], content[1001:]])
    assert cache.read("aa1") == content


@pytest.mark.parametrize("offset", [0, 300_000, len(CONTENT) + 1, -12, -1])
def test_a_damaged_file_counts_as_absent_and_is_removed(tmp_path, offset):
    cache = make_cache(tmp_path)
    put(cache, "aa1", [CONTENT])
    flip_byte(*cache.root.glob("*/*"), offset)
    assert cache.read("aa1") is None
    assert not cache.has("aa1")


def test_damage_is_met_only_on_its_page(tmp_path):
    cache = make_cache(tmp_path)
    put(cache, "aa1", [CONTENT])
    flip_byte(*cache.root.glob("*/*"), 590_000)
    file = put(cache, "aa1", [CONTENT])
    assert file.read(5, 10) == CONTENT[5:15]
    with pytest.raises(DamagedCacheError):
        file.read(590_000, 1)


def test_the_file_used_longest_ago_makes_room(tmp_path):
    cache = make_cache(tmp_path, budget=2500)
    for seconds, key in enumerate(["aa1", "bb2"]):
        put(cache, key, [bytes(1000)])
        os.utime(*cache.root.glob(f"*/{key}*"), (seconds, seconds))
    cache.read("aa1")
    put(cache, "cc3", [bytes(1000)])
    assert [cache.has(key) for key in ("aa1", "bb2", "cc3")] == [True, False, True]


def test_a_file_beyond_the_budget_is_used_but_not_kept(tmp_path):
    cache = make_cache(tmp_path, budget=100)
    assert put(cache, "aa1", [CONTENT]).whole() == CONTENT
    assert cache.size() == 0


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "cache").touch()
    (tmp_path / "tmp").touch()
    assert put(make_cache(tmp_path), "aa1", [CONTENT]) is None
    assert not make_cache(tmp_path).keep("aa1", CONTENT)


def test_cleaning_spares_the_users_files_and_work_in_progress(tmp_path):
    names = ["tmp/work/notes.txt", "cache/pip/wheel.v1", "cache/ab/object.o"]
    write_files(tmp_path, dict.fromkeys(names, "mine"))
    with scratch_directory(tmp_path / "tmp") as in_use:
        sweep(tmp_path / "tmp")
        assert in_use.exists()
    make_cache(tmp_path, budget=0).trim()
    assert [name for name in names if (tmp_path / name).exists()] == names
