"""Backup and restore, as the operator's guide has them."""
# ruff: noqa: F811

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from indexer.store.maintenance.verify import verify
from tests.deploy.conftest import DEPLOY
from tests.retention.support import Bench
from tests.store.support import blob_path, indexer, sample, workers  # noqa: F401
from tests.support.product import index, serving, symserver, wait_until
from tests.support.tools import build_id, build_program, run
from tests.uploads.support import guarded_server, put


def test_a_backup_of_a_running_server_restores(program, tmp_path):
    data, backup, restored = tmp_path / "data", tmp_path / "back up", tmp_path / "restored"
    later = build_program(tmp_path / "later", "gcc -O0 -g")
    # The server's open connection keeps these rows in SQLite's log, where a plain copy misses them.
    with serving(data, "--workers", 1):
        index(data, program.parent)
        run(DEPLOY / "backup.sh", data, backup)
        index(data, later)
        run(DEPLOY / "backup.sh", data, backup)
    run("rsync", "-a", f"{backup}/", restored)
    symserver("verify", "--data", restored)
    with serving(restored, "--workers", 1) as server:
        for path in (program, later):
            assert server.get(f"/buildid/{build_id(path)}/debuginfo").body == path.read_bytes()
        source = server.get(f"/buildid/{build_id(program)}/source{program.parent}/a.c")
        assert source.body == program.with_name("a.c").read_bytes()


def test_a_backup_beside_uploads_and_gc_holds_all_that_was_acknowledged(sample, tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    builds, is_over = {}, threading.Event()
    with guarded_server(data, max_store_size="1B", gc_interval="20ms") as server:

        def keep_uploading():
            for number in itertools.count():
                build_id, content = sample.variant(number)
                if number % 2:
                    Bench(data).sql("INSERT INTO pins VALUES (?)", build_id)
                assert put(server, "prog", content).status == 200
                builds[build_id] = content if number % 2 else None
                if is_over.is_set():
                    return

        with ThreadPoolExecutor(1) as thread:
            uploads = thread.submit(keep_uploading)
            try:
                wait_until(
                    lambda: uploads.done() or ("gc: deleted" in server.log() and len(builds) > 5)
                )
                before = builds.copy()
                run(DEPLOY / "backup.sh", data, backup)
            finally:
                is_over.set()
        uploads.result()
    restored = tmp_path / "restored"
    run("rsync", "-a", f"{backup}/", restored)
    pinned = {key: content for key, content in before.items() if content}
    with serving(restored, "--workers", 1) as server:
        for key, content in pinned.items():
            assert server.get(f"/buildid/{key}/debuginfo").body == content
    # Only a build that was both added and deleted during the backup may be incomplete.
    result = Bench(restored).with_store(lambda store: verify(store, 1, lambda size: None))
    assert result.catalog_problems == []
    assert not {damage.build_id for damage in result.damaged} & before.keys()


def test_damage_in_the_store_does_not_destroy_the_backups_copy(indexer, sample, tmp_path):
    indexer.scan(sample.full)
    blob = blob_path(indexer.data, sample.full.read_bytes())
    sound = blob.read_bytes()
    run(DEPLOY / "backup.sh", indexer.data, tmp_path / "backup")
    blob.write_bytes(sound[:-1])
    run(DEPLOY / "backup.sh", indexer.data, tmp_path / "backup")
    assert (tmp_path / "backup/replaced" / blob.parent.name / blob.name).read_bytes() == sound
