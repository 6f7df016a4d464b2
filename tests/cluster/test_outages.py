"""The database, the bucket or a node goes away."""

import contextlib
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.support import functions
from tests.deploy.test_nginx import ask, nginx
from tests.support import tools
from tests.support.product import wait_until

UNKNOWN = "ab" * 20


@pytest.mark.parametrize(
    ("victim", "fate"), [("postgres", "stopped"), ("postgres", "frozen"), ("minio", "stopped")]
)
def test_an_outage_is_never_a_miss(request, shared, sample, tree, victim, fate):
    (warm, warm_file), (cold, cold_file) = (sample.variant(n, padding=300_000) for n in range(2))
    leaf = tools.address_of(sample.full, "leaf")
    shared.run("index", tools.write_files(tree, {"warm": warm_file, "cold": cold_file}))
    token = shared.token()
    with shared.node("second").serving(require_read_token=victim == "postgres") as server:

        def download(build_id):
            return server.get(f"/buildid/{build_id}/debuginfo", token)

        def look_up(build_id):
            asked = {"modules": [{"build_id": build_id, "addresses": [leaf]}]}
            return server.post("/symbolize", asked, token).json()["modules"][0]

        def check_warm():
            assert download(warm).body == warm_file
            assert functions(look_up(warm)) == ["twice", "leaf"]

        check_warm()
        assert download(UNKNOWN).status == 404
        shared.token("a write, which outdates what the node remembers")
        with getattr(request.getfixturevalue(victim), fate)():
            wait_until(lambda: server.get("/healthz").status == 503)
            assert server.get("/livez").status == 200
            check_warm()
            if victim == "postgres":
                wait_until(lambda: download(UNKNOWN).status == 503)
            for build_id in [cold, UNKNOWN] if victim == "postgres" else [cold]:
                answer, module = download(build_id), look_up(build_id)
                assert (answer.status, answer.json()["error"]["retryable"]) == (503, True)
                assert (module["status"], module["retryable"]) == ("internal_error", True)
                assert "is unavailable" in module["hint"]
            assert server.request("PUT", "/upload/a", sample.variant(2)[1], token).status == 503
            if fate == "stopped":
                assert "is unavailable" in shared.run("verify", status=1).stderr
        wait_until(lambda: server.get("/healthz").status == 200)
        assert download(cold).body == cold_file
        assert wait_until(lambda: functions(look_up(cold))) == ["twice", "leaf"]
        assert download(UNKNOWN).status == 404


def test_one_of_two_nodes_is_killed_under_load_behind_nginx(shared, sample, tree, tmp_path):
    builds = dict(map(sample.variant, range(4)))
    leaf = tools.address_of(sample.full, "leaf")
    shared.run("index", tools.write_files(tree, builds))
    is_over, answered, cut = threading.Event(), [], []

    def client(build_id):
        connection = http.client.HTTPSConnection("127.0.0.1", proxy.port, context=proxy._context)
        asked = f'{{"modules": [{{"build_id": "{build_id}", "addresses": [{leaf}]}}]}}'
        with contextlib.closing(connection):
            while not is_over.is_set():
                try:
                    assert (
                        ask(connection, "GET", f"/buildid/{build_id}/debuginfo")[1]
                        == builds[build_id]
                    )
                    assert b'"function":"twice"' in ask(connection, "POST", "/symbolize", asked)[1]
                    answered.append(build_id)
                except http.client.IncompleteRead:  # nginx cannot take back half an answer
                    cut.append(build_id)
                    connection.close()

    def wait_for_more(count):
        goal = len(answered) + count
        wait_until(lambda: len(answered) > goal or any(each.done() for each in clients))

    with (
        shared.serving() as one,
        shared.node("second").serving() as other,
        nginx(tmp_path, one.port, other.port) as proxy,
        ThreadPoolExecutor(len(builds)) as threads,
    ):
        clients = [threads.submit(client, build_id) for build_id in builds]
        try:
            wait_for_more(200)
            for node in (one, other):
                assert b'symserver_requests_total{code="200",route="d' in node.get("/metrics").body
            one.process.kill()
            wait_for_more(200)
        finally:
            is_over.set()
        for each in clients:
            each.result()
    assert len(cut) <= len(builds)
