"""Backup and restore, as the operator's guide has them."""

from tests.deploy.conftest import DEPLOY
from tests.support.product import index, serving, symserver
from tests.support.tools import build_id, build_program, run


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
