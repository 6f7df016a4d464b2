"""Several processes answer, and to a client or an operator they are one server."""

import gzip
import json
import os
import signal
import socket

import pytest

from tests.processes.support import answers_of, extra_pids, first_function, serving
from tests.store.support import is_running, workers_of
from tests.support import product, tools
from tests.support.file_server import FileServer, make_certificates
from tests.uploads.support import bearer
from tests.web.support import head, response_on

STACKS = 'requests_total{code="200",route="symbolize"}'
UNKNOWN = "ab" * 20


@pytest.fixture(scope="module", params=["plain", "tls"])
def pair(request, prepared, tmp_path_factory):
    directory, settings = tmp_path_factory.mktemp("pair"), {"access_log": "json"}
    if request.param == "tls":
        _, certificate, key = make_certificates(directory)
        settings |= {"tls_certificate": certificate, "tls_key": key}
    warm = prepared.copied_to(directory)
    with serving(warm.data, **settings) as served:
        yield warm, *served


def test_warm_answers_are_the_same_and_are_counted_exactly(pair, sample):
    warm, _, watcher, client_of_extra = pair
    client = client_of_extra()
    outside = json.dumps({"modules": [{"build_id": warm.build_id, "addresses": [1 << 40]}]})
    requests = [
        ("GET", f"/buildid/{UNKNOWN}/debuginfo", None),
        ("GET", f"/buildid/{warm.build_id}/executable", None),
        ("GET", f"/buildid/{warm.large_id}/debuginfo", None),
        ("GET", f"/buildid/{warm.build_id}/symbolize?address={warm.main:#x}", None),
        ("POST", "/symbolize", warm.stack(size=5_000)),
        ("POST", "/symbolize", outside),
    ]
    before = watcher.metrics()
    answers = [client.ask(*each) for each in requests]
    grown = watcher.metrics() - before
    assert (grown[answers_of(0)], grown[answers_of(1)]) == (1, 6)  # the one is /metrics itself
    assert (grown[STACKS], grown["addresses_total"]) == (3, 5_002)
    assert grown['unresolved_addresses_total{reason="outside_code"}'] == 1
    assert grown['request_duration_seconds_count{route="symbolize"}'] == 3
    sent = grown['response_bytes_total{code="200",route="debuginfo"}']
    assert sent == len(warm.large) and answers[2].body == warm.large
    assert answers[1].body == sample.full.read_bytes()
    assert first_function(answers[3].json()) == "main"
    for each, answer in zip(requests, answers, strict=True):
        same = watcher.ask(*each)
        assert (same.status, same.body) == (answer.status, answer.body)
    wanted = client.ask("GET", "/status").json()["wanted"]
    assert [each["requests"] for each in wanted if each["build_id"] == UNKNOWN] == [2]


def test_changes_are_seen_at_once_and_only_the_main_process_decodes(pair, sample):
    warm, _, watcher, client_of_extra = pair
    build_id, content = sample.variant(2, padding=3_000_000)
    reader, uploader, asker = client_of_extra(), client_of_extra(), client_of_extra()
    path = f"/buildid/{build_id}/debuginfo"
    assert reader.ask("GET", path).status == 404
    assert uploader.ask("PUT", "/upload/p", content, bearer(warm.token)).status == 200
    assert reader.ask("GET", path).body == content
    before = watcher.metrics()
    cold = asker.symbolize(warm.stack(build_id, 3))
    assert first_function(cold) == "main" and cold["stats"]["units_decoded"] == 1
    assert client_of_extra().symbolize(warm.stack(build_id, 3))["results"] == cold["results"]
    grown = watcher.metrics() - before
    assert (grown[STACKS], grown["addresses_total"], grown["units_decoded_total"]) == (2, 6, 1)
    assert watcher.ask("DELETE", f"/buildid/{build_id}", None, bearer(warm.token)).status == 204
    assert reader.ask("GET", path).status == 404
    assert asker.ask("GET", f"/buildid/{warm.large_id}/debuginfo").body == warm.large


@pytest.mark.parametrize("kind", ["large", "compressed", "streamed", "source lines"])
def test_other_lookups_are_left_to_the_main_process(pair, kind):
    warm, _, watcher, client_of_extra = pair
    body, headers = {
        "large": (warm.stack().ljust(5 << 20), {}),
        "compressed": (gzip.compress(warm.stack()), {"Content-Encoding": "gzip"}),
        "streamed": (warm.stack(), {"Accept": "application/x-ndjson"}),
        "source lines": (warm.stack()[:-1] + b', "source_lines": 1}', {}),
    }[kind]
    client = client_of_extra()
    before = watcher.metrics()
    assert b'"main"' in client.ask("POST", "/symbolize", body, headers).body
    grown = watcher.metrics() - before
    assert (grown[answers_of(1)], grown[STACKS], grown["addresses_total"]) == (0, 1, 1)


def test_requests_sent_without_waiting_survive_the_move(pair):
    warm, _, watcher, client_of_extra = pair
    connection, body = client_of_extra().http.sock, warm.stack()
    stack = head("POST /symbolize", f"Content-Length: {len(body)}") + body
    chunked = head("POST /symbolize", "Transfer-Encoding: chunked")
    chunked += b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    last = head("GET /livez", "Connection: close")
    before = watcher.metrics()
    connection.sendall(stack + stack + chunked + stack + last)
    with connection.makefile("rb") as file:
        answers = file.read().split(b"HTTP/1.1 200 OK")[1:]
    assert [b'"main"' in each for each in answers] == [True] * 4 + [False]
    grown = watcher.metrics() - before
    assert (grown[answers_of(1)], grown[STACKS], grown["addresses_total"]) == (2, 4, 4)


def test_each_request_has_one_whole_line_with_its_client(pair):
    warm, server, watcher, client_of_extra = pair
    agent = "\xff" * 1024  # escaped, it is more than a pipe takes at once
    client = client_of_extra()
    for each in (client, watcher) * 10:
        each.ask("POST", "/symbolize", warm.stack(), {"User-Agent": agent})
    client.ask("GET", "/livez", None, {"User-Agent": agent})

    def lines():
        whole = server.log().split("\n")[:-1]
        found = [json.loads(line) for line in whole if line.startswith("{")]
        return [line["remote"] for line in found if len(line["user_agent"]) == len(agent)]

    product.wait_until(lambda: len(lines()) >= 21)
    assert lines() == ["127.0.0.1"] * 21


def test_a_death_is_logged_and_no_counter_falls(pair):
    warm, server, watcher, client_of_extra = pair
    client_of_extra().symbolize(warm.stack())
    before = watcher.metrics()
    assert before["processes"] == 2
    watcher.close()  # it may be relayed by that process, and it connects again by itself
    os.kill(extra_pids(server)[0], signal.SIGKILL)
    product.wait_until(lambda: "extra process 1 died (Killed)" in server.log())
    assert [name for name in before - watcher.metrics() if "_total" in name] == []
    client_of_extra().symbolize(warm.stack())
    after = watcher.metrics()
    assert [name for name in before - after if "_total" in name] == []
    assert (after[STACKS], after["processes"]) == (before[STACKS] + 1, 2)


def test_scans_and_fetches_happen_once(prepared, tmp_path):
    path = f"/buildid/{prepared.large_id}/debuginfo"
    tools.write_files(tmp_path, {f"upstream{path}": prepared.large, "tree/notes": "text"})
    scans = 'scans_total{outcome="finished"}'
    with (
        FileServer(tmp_path / "upstream") as upstream,
        serving(tmp_path / "data", tmp_path / "tree", upstreams=upstream.url) as served,
    ):
        server, watcher, client_of_extra = served
        clients = [watcher, client_of_extra(), client_of_extra()]
        for client in clients:
            client.http.request("GET", path)
        assert [each.http.getresponse().read() == prepared.large for each in clients] == [True] * 3
        assert upstream.paths == [path]
        assert watcher.metrics()[scans] == 1
        os.kill(extra_pids(server)[0], signal.SIGUSR1)
        product.wait_until(lambda: watcher.metrics()[scans] == 2)


@pytest.mark.parametrize("uses_tls", [False, True])
def test_a_stop_waits_for_the_requests_of_every_process(warm, tmp_path, uses_tls):
    _, certificate, key = make_certificates(tmp_path / "keys")
    settings = {"tls_certificate": certificate, "tls_key": key} if uses_tls else {}
    with serving(warm.data, **settings) as (server, watcher, client_of_extra):
        idle, direct, given_back = client_of_extra(), client_of_extra(), client_of_extra()
        for client in (idle, given_back):
            client.ask("GET", "/livez")
        downloads = []
        for client in (direct, given_back, watcher):
            client.http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            client.http.sock.sendall(head(f"GET /buildid/{warm.large_id}/debuginfo"))
            downloads.append(response_on(client.http.sock))
        server.process.terminate()
        product.wait_until(lambda: "stopping" in server.log())
        assert [each.read() == warm.large for each in downloads] == [True] * 3
        assert server.process.wait(60) == 0
        assert not is_running(extra_pids(server)[0]) and "died" not in server.log()


def test_no_process_outlives_a_killed_server(warm):
    with serving(warm.data, processes=3) as (server, _, client_of_extra):
        client_of_extra()
        family = workers_of(server.process.pid)
        assert set(extra_pids(server)) < set(family)
        server.process.kill()
        product.wait_until(lambda: not any(map(is_running, family)))
