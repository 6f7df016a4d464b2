"""Retention in and beside a running server."""

import contextlib
import http.client
import os
import time
from concurrent.futures import ThreadPoolExecutor

from tests.retention.support import DAY, NO_SOURCES, Bench
from tests.support.product import index, serving, wait_until
from tests.support.tools import shell


def test_delete(bench, programs):
    doomed, pinned, needed = programs
    token = bench.run("token", "create", "ops", "--scope", "admin").stdout.strip()
    bench.run("pin", pinned.id)
    bench.sql("INSERT INTO needs SELECT ?, id FROM files WHERE build_id = ?", needed.id, pinned.id)
    with serving(bench.data, "--workers", 1) as server:

        def delete(build_id):
            headers = {"Authorization": f"Bearer {token}"}
            return server.request("DELETE", f"/buildid/{build_id}", headers=headers).status

        assert server.request("DELETE", f"/buildid/{doomed.id}").status == 401
        assert server.get(f"/buildid/{doomed.id}/debuginfo").status == 200
        asked = (doomed.id, doomed.id, pinned.id, needed.id, "xyz")
        assert list(map(delete, asked)) == [204, 404, 409, 409, 400]
        assert server.get(f"/buildid/{doomed.id}/debuginfo").status == 404
    assert bench.holds_only(pinned, needed)


def test_the_schedule_survives_a_restart(bench, programs):
    query = "SELECT value FROM properties WHERE name = 'last_scheduled_gc'"
    bench.age(programs[0], 40)
    settings = {"SYMSERVER_MAX_AGE": "30d", "SYMSERVER_WORKERS": 1}
    with serving(bench.data, env=settings):
        wait_until(lambda: bench.sql(query))
    assert bench.holds_only(*programs)
    yesterday = time.time() - DAY
    bench.sql("UPDATE properties SET value = ? WHERE name = 'last_scheduled_gc'", yesterday)
    with serving(bench.data, env=settings) as server:
        wait_until(lambda: float(bench.sql(query)[0][0]) > yesterday + 1)
        assert f"deleted build {programs[0].id}" in server.log()
    assert bench.holds_only(*programs[1:])


def test_a_download_outlives_its_build(programs, tmp_path):
    # More than the sockets' buffers hold, so the server is still reading when the blob goes.
    (tmp_path / "noise").write_bytes(os.urandom(24 << 20))
    shell(f"objcopy --add-section .noise=noise {programs[0].path} large", tmp_path)
    bench = Bench(tmp_path / "data")
    index(bench.data, tmp_path / "large")
    with serving(bench.data, "--workers", 1) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        with contextlib.closing(connection):
            connection.request("GET", f"/buildid/{programs[0].id}/debuginfo")
            response = connection.getresponse()
            wait_until(lambda: bench.gc("--max-store-size", "1B")["deleted"])
            assert bench.holds_only()
            assert response.read() == (tmp_path / "large").read_bytes()


def test_scans_beside_constant_collection_leave_no_row_without_its_blob(bench, programs):
    kept = programs[0]
    bench.run("pin", kept.id)
    settings = {"SYMSERVER_MAX_STORE_SIZE": "1B", "SYMSERVER_GC_INTERVAL": "5ms"}
    with serving(bench.data, "--workers", 1, env=settings) as server, ThreadPoolExecutor(1) as pool:
        wait_until(lambda: bench.holds_only(kept))
        arguments = bench.data, "--force", kept.path.parent
        scans = [pool.submit(index, *arguments, env=NO_SOURCES) for _ in range(3)]
        while not scans[-1].done():
            assert server.get(f"/buildid/{kept.id}/debuginfo").body == kept.path.read_bytes()
            time.sleep(0.01)
        assert scans[0].result()["files_added"] == 2
        assert not any(scan.result()["failed"] for scan in scans)
        assert "gc failed" not in server.log()
    bench.run("verify")
