"""Upstreams that lie, cut off, stall, or lead back."""

import gzip
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.federation.support import LEAF_CHAIN, chain, reply, scripted, stall
from tests.support import product, tools

FAULTS = {
    "another build": lambda build: build.another().debug,
    "another role": lambda build: build.stripped,
    "a page": lambda build: b"<html>Please log in</html>",
    "nothing": lambda build: b"",
    "an archive": lambda build: gzip.compress(build.debug),
    "cut": lambda build: reply(build.debug[:-9], length=len(build.debug)),
    "cut without a length": lambda build: reply(build.debug[:-9], length=False),
    "another size": lambda build: reply(build.debug, headers={"X-DEBUGINFOD-SIZE": "99999"}),
    "hangs up": lambda build: lambda handler: None,
    "not HTTP": lambda build: lambda handler: handler.wfile.write(b"secret-key\r\n\r\n"),
    "500": lambda build: reply(status=500),
    "401": lambda build: reply(b"secret-key is wrong", status=401),
    "circles": lambda build: reply(status=302, headers={"Location": "debuginfo"}),
    "bad target": lambda build: reply(status=302, headers={"Location": "http://[secret"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_is_no_miss_and_leaves_nothing(server, upstream, build, fault):
    upstream.routes[build.path("debuginfo")] = FAULTS[fault](build)
    answer = server.get(build.path("debuginfo"))
    assert (answer.status, answer.json()["error"]["code"]) == (503, "upstream_failed")
    assert b"secret" not in answer.body
    module = server.symbolize(build.id, [build.leaf])
    assert (module["status"], module["retryable"]) == ("upstream_failed", True)
    assert server.get(f"/buildid/{build.id}").status == 404
    upstream.offer(build)
    assert server.get(build.path("debuginfo")).body == build.debug


def test_a_stalled_upstream_is_waited_for_once(original, tmp_path):
    held, other, remote = (original.another() for _ in range(3))
    product.index(
        tmp_path / "data",
        tools.write_files(tmp_path / "in", {"a": held.stripped, "b": other.stripped}),
    )
    with scripted() as stalled, scripted() as sound:
        stalled.otherwise = lambda handler: (reply(b"\x7fELF", length=99)(handler), stall(handler))
        sound.offer(remote)
        env = {
            "SYMSERVER_UPSTREAMS": f"{stalled.url} {sound.url}",
            "SYMSERVER_UPSTREAM_TIMEOUT": "1",
        }
        with product.serving(tmp_path / "data", "--workers=1", env=env) as server:
            assert server.get(held.path("executable")).body == held.stripped
            assert stalled.seen == []
            for build in (held, other):
                module = server.symbolize(build.id, [build.leaf])
                assert (module["status"], module["retryable"]) == ("found", True)
                assert "upstream_timeout" in module["hint"]
                assert chain(module) == [("leaf", None)]
            assert "upstream_failed" in str(server.get(held.path("gsym")).headers)
            for route in ("gsym", f"symbolize?address={other.leaf:#x}"):
                assert server.get(other.path(route)).headers["ETag"] != f'"{module["revision"]}"'
            assert chain(server.symbolize(remote.id, [remote.leaf])) == LEAF_CHAIN
            assert stalled.asked(remote) == []
            assert len(stalled.seen) <= 2  # on a slow machine a retry may have come due


def test_the_loop_guard(server, upstream, build):
    def get(hops):
        return server.get(build.path("debuginfo"), {"X-Forwarded-For": ", ".join(["é"] * hops)})

    assert get(8).status == 404
    assert upstream.asked(build) == []
    assert get(7).status == 404  # as the upstream's own guard would have it
    assert upstream.asked(build) == ["debuginfo"]
    upstream.offer(build)
    assert server.get(build.path("debuginfo")).body == build.debug


def test_two_servers_that_point_at_each_other(upstream, original, tmp_path):
    absent, far = original.another(), original.another()
    upstream.offer(far)
    with socket.socket() as reserved:  # bound but not listening, so only the server can take it
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with (
            product.serving(
                tmp_path / "one",
                "--workers=1",
                env={"SYMSERVER_UPSTREAMS": f"http://{address} {upstream.url}"},
            ) as one,
            product.serving(
                tmp_path / "two",
                *("--workers=1", "--listen", address),
                env={"SYMSERVER_UPSTREAMS": one.url},
            ) as two,
            ThreadPoolExecutor(2) as threads,
        ):
            misses = threads.map(lambda server: server.get(absent.path("debuginfo")), (one, two))
            assert [answer.status for answer in misses] == [404, 404]
            assert two.get(far.path("debuginfo")).body == far.debug


def test_an_upstream_that_trickles_is_cut_off(original, tmp_path):
    def trickle(start):
        def answer(handler):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
            for _ in range(600):
                handler.wfile.write(b"x")
                time.sleep(0.05)

        return answer

    with scripted() as slow:
        slow.routes[original.path("debuginfo")] = trickle(b"Content-Length: 600\r\n\r\n")
        slow.routes[original.path("executable")] = trickle(b"X-Endless: ")
        env = {"SYMSERVER_UPSTREAMS": slow.url, "SYMSERVER_UPSTREAM_TIMEOUT": "500ms"}
        with product.serving(tmp_path, "--workers=1", env=env) as server:
            for role in ("debuginfo", "executable"):
                answer = server.get(original.path(role))
                assert (answer.status, b"upstream_timeout" in answer.body) == (503, True)
