"""What is answered before aiohttp must be what aiohttp would have answered."""

import asyncio
import contextlib
import http.client
import itertools
import json
import re
import socket

import pytest
from aiohttp import web

from symserver.settings import Settings
from symserver.symbolize.service import open_service
from symserver.web.app import make_app
from symserver.web.http.fast_path import FastPath
from symserver.web.http.skippable import skippable
from tests.support.product import index, serving, symserver, wait_until
from tests.support.tools import build_id, build_program
from tests.uploads.support import bearer, guarded_server
from tests.web.support import connect, head, response_on

ZSTD = {"Accept-Encoding": "deflate, gzip, br, zstd"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    data = tmp_path_factory.mktemp("store")
    program = build_program(tmp_path_factory.mktemp("program"))
    index(data, program)
    with serving(data) as server:
        yield server, program, data


@pytest.fixture(scope="module")
def guarded(served):
    """A second server on the same store, with all that surrounds a request turned on."""
    with guarded_server(served[2], require_read_token="true", cors="true", access_log="json") as it:
        yield it


@pytest.mark.parametrize("headers", [{}, ZSTD, {"Accept-Encoding": "zstd;q=0"}])
@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_both_paths_agree(served, guarded, headers, is_held, is_guarded):
    server, program, _ = served
    if is_guarded:
        server, headers = guarded, headers | bearer(guarded.tokens["read"])
    path = f"/buildid/{build_id(program) if is_held else 'ab' * 20}/debuginfo"
    fast, slow = server.get(path, headers), server.get(path, headers | {"X-Other": "1"})
    assert ("Access-Control-Allow-Origin" in fast.headers) == is_guarded
    assert (fast.headers["Cache-Control"] == "private, no-cache") == is_guarded
    assert ("Server" in fast.headers, "Server" in slow.headers) == (False, True)
    assert (fast.status, fast.body) == (200 if is_held else 404, slow.body)
    assert {*fast.headers.items()} ^ {*slow.headers.items()} <= {
        (name, answer.headers[name]) for name in ("Server", "Date") for answer in (fast, slow)
    }


def test_the_order_of_the_headers_does_not_matter(served):
    server, program, _ = served
    start = f"GET /buildid/{build_id(program)}/debuginfo HTTP/1.1"
    for lines in itertools.permutations(["Host: x", "Accept-Encoding: zstd", "User-Agent: y"]):
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall("\r\n".join([start, *lines, "", ""]).encode())
            response = http.client.HTTPResponse(connection)
            response.begin()
            assert (response.headers["Content-Encoding"], response.headers["Server"]) == (
                "zstd",
                None,
            ), lines
            response.close()


def test_one_connection_goes_on_on_the_slow_path(served):
    server, program, _ = served
    path = f"/buildid/{build_id(program)}/executable"
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        bodies = []
        for headers in ({}, {}, {"Range": "bytes=0-3"}, {}):
            connection.request("GET", path, headers=headers)
            bodies.append(connection.getresponse().read())
    whole = program.read_bytes()
    assert bodies == [whole, whole, b"\x7fELF", whole]


def answers_on_the_fast_path(settings, add_step=lambda app: None):
    """Whether a miss comes without the Server header, which only aiohttp adds."""

    async def ask():
        async with open_service(settings, create=True) as service:
            app = make_app(service)
            add_step(app)
            runner = web.AppRunner(app)
            await runner.setup()
            loop = asyncio.get_running_loop()
            async with await loop.create_server(FastPath(app, runner.server), "127.0.0.1", 0) as it:
                reader, writer = await asyncio.open_connection(*it.sockets[0].getsockname())
                writer.write(b"GET /buildid/abcd/debuginfo HTTP/1.1\r\nHost: x\r\n\r\n")
                headers = await reader.readuntil(b"\r\n\r\n")
                writer.close()
            await runner.cleanup()
        return b"\r\nServer:" not in headers

    return asyncio.run(ask())


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("place", ["middlewares", "on_response_prepare"])
def test_a_step_that_is_not_declared_skippable_is_never_bypassed(tmp_path, place, is_declared):
    seen = []

    @web.middleware
    async def step(request, handler):
        seen.append(request.path)
        return await handler(request) if place == "middlewares" else None

    def add_step(app):
        getattr(app, place).append(skippable(step) if is_declared else step)

    assert answers_on_the_fast_path(Settings(str(tmp_path)), add_step) == is_declared
    assert seen == ([] if is_declared else ["/buildid/abcd/debuginfo"])


def test_each_request_of_a_connection_needs_a_good_token(served, guarded):
    route = f"GET /buildid/{build_id(served[1])}/executable"

    def ask(client, *lines):
        client.sendall(head(route, *lines))
        response = response_on(client)
        response.read()
        return response.status, "slow" if response.headers["Server"] else "fast"

    good, weak = (f"Authorization: Bearer {guarded.tokens[name]}" for name in ("read", "upload"))
    for lines, status in (
        ([], 401),
        ([good + "0"], 401),
        ([good.replace("Bearer", "Basic")], 401),
        (["Authorization: Bearer"], 401),
        ([weak], 403),
        ([weak, good], 403),
    ):
        with connect(guarded) as client:
            assert ask(client, good) == (200, "fast")
            assert ask(client, *lines) == (status, "slow"), lines

    token = ("token", "--data", guarded.data)
    secret = symserver(*token, "create", "brief", "--scope", "read").stdout.strip()
    with connect(guarded) as client:
        assert ask(client, f"authorization:  bearer {secret} ") == (200, "fast")
        symserver(*token, "revoke", "brief")
        assert ask(client, f"authorization:  bearer {secret} ") == (401, "slow")


def test_a_copy_is_confirmed_only_to_a_good_token(served, guarded):
    path, token = f"/buildid/{build_id(served[1])}/debuginfo", bearer(guarded.tokens["read"])
    condition = {"If-None-Match": guarded.get(path, token).headers["ETag"]}
    confirmed = guarded.get(path, token | condition)
    assert (confirmed.status, confirmed.headers["Cache-Control"]) == (304, "private, no-cache")
    assert guarded.get(path, condition).status == 401


@pytest.mark.parametrize("style", ["text", "json"])
def test_both_paths_log_the_same_lines_up_to_the_last(served, style):
    _, program, data = served
    paths = [f"/buildid/{build_id(program)}/executable", "/buildid/abcd/debuginfo"]
    agent = 'a "b" \\n {c} %s'
    headers = {"User-Agent": f" {agent} ", "X-Forwarded-For": "x, y", "Authorization": "s3cret"}
    with serving(data, "--workers=1", env={"SYMSERVER_ACCESS_LOG": style}) as server:
        for path, other in itertools.product(paths, [{"X-Other": "1"}, {}]):
            assert ("Server" in server.get(path, headers | other).headers) == bool(other)
        server.process.terminate()
        server.process.wait()
        log = server.log()
    assert "s3cret" not in log
    lines = [line for line in log.splitlines() if "/buildid/" in line]
    for path, status, size in zip(paths, (200, 404), (program.stat().st_size, 10), strict=True):
        slow, fast = (line for line in lines if path in line)
        for line in (slow, fast):
            if style == "json":
                entry = json.loads(line)
                assert entry.pop("time") and entry.pop("ms") > 0
                assert entry == {
                    "remote": "127.0.0.1",
                    "method": "GET",
                    "path": path,
                    "status": status,
                    "bytes": size,
                    "user_agent": agent,
                    "forwarded_for": "x, y",
                }
            else:
                known = rf'\S+ 127\.0\.0\.1 GET "{path}" {status} {size} [\d.]+ms '
                assert re.fullmatch(known + re.escape(f'{json.dumps(agent)} "x, y"'), line)


def test_pipelined_requests_are_all_answered(served):
    request = b"GET /buildid/abcd/debuginfo HTTP/1.1\r\nHost: x\r\n\r\n"
    with socket.create_connection(("127.0.0.1", served[0].port)) as client:
        client.sendall(request * 2 + request.replace(b"x\r\n", b"x\r\nConnection: close\r\n"))
        assert client.makefile("rb").read().count(b"HTTP/1.1 404") == 3


def test_servers_share_a_port(served):
    _, program, data = served
    shared = {"SYMSERVER_SHARE_PORT": "true", "SYMSERVER_ACCESS_LOG": "text"}
    with (
        serving(data, env=shared) as one,
        serving(data, "--listen", f"127.0.0.1:{one.port}", env=shared) as two,
    ):
        path = f"/buildid/{build_id(program)}/debuginfo"
        wait_until(lambda: one.get(path).status == 200 and path in one.log() and path in two.log())


def test_a_request_in_pieces_or_with_a_list_on_two_lines(served):
    server, program, _ = served
    route = f"GET /buildid/{build_id(program)}/debuginfo"
    with connect(server, head(route)[:-2]) as client:
        assert server.get("/healthz").status == 200  # so that piece has been read
        client.sendall(b"Range: bytes=0-3\r\n\r\n")
        assert response_on(client).read() == b"\x7fELF"
    for codings in (["zstd", "br"], ["br", "zstd"]):
        with connect(server, head(route, *(f"Accept-Encoding: {c}" for c in codings))) as client:
            assert response_on(client).headers["Content-Encoding"] == "zstd"


def test_a_client_that_asks_long_before_it_reads(served):
    """The connection changes paths while the socket is full."""
    server, program, _ = served
    request = head(f"GET /buildid/{build_id(program)}/debuginfo")
    with connect(server, window=4096) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(300):
            client.sendall(request)
            server.get("/buildid/abcd/debuginfo")  # keeps the requests apart
        client.sendall(head("GET /healthz", "Connection: close"))
        assert client.makefile("rb").read().count(program.read_bytes()) == 300
