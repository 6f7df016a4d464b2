"""Requests that are too large or too many, against a server whose memory is capped."""

import contextlib
import gzip
import json
import resource
import select
import zlib

import pytest
import zstandard

from tests.support import product, tools
from tests.uploads.support import bearer, guarded_server
from tests.web.support import connect, head, memory, open_blobs, response_on, workers_stopped

MIB = 1 << 20
IN_MEMORY = ["/symbolize", "/buildid/abcd/units", "/trace", "/unwind", "/uploads/missing"]
IN_MEMORY += ["/builds/check", "/builds/biases", "/layouts", "/builds/blocks", "/fetch"]
WITH_BODY = {f"POST {path}": "max_request_size" for path in IN_MEMORY} | {
    "POST /profile": "max_upload_size",
    "POST /backtrace": "max_upload_size",
    "PUT /upload/name": "max_upload_size",
}
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
EMPTY = b'{"modules": []}'


@pytest.fixture(scope="module")
def capped(tmp_path_factory, sample, large):
    data, tree = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("tree")
    files = dict([large, *map(sample.variant, (2, 3, 4))])
    settings = {"max_request_size": "16MiB", "max_upload_size": "2MiB", "max_addresses": 1000}
    settings["processes"] = 1  # since it is that process's memory which is capped and measured
    arguments = (data, tools.write_files(tree, files))
    with guarded_server(*arguments, max_pending_requests=2, **settings) as server:
        product.wait_until(lambda: "added 4" in server.log())
        server.symbolize(sample.variant(4)[0], [1])  # starts the worker, which is not capped
        cap = memory(server, "VmData") + 300 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server


def ask(server, route, body=None, headers=None):
    return server.request(*route.split(), body, bearer(server.tokens["admin"]) | (headers or {}))


@pytest.fixture(scope="module")
def bombs():
    """Each inflates to a gigabyte."""
    packer = zlib.compressobj(9)
    first, rest = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    deflate = first + rest * 1023
    return {
        "deflate": deflate,
        "gzip": gzip.compress(b"")[:10] + deflate[2:],
        "zstd": zstandard.compress(bytes(16 * MIB)) * 64,
    }


@pytest.mark.parametrize("coding", PACKERS)
@pytest.mark.parametrize("route", WITH_BODY)
def test_a_bomb_is_refused(capped, bombs, route, coding):
    answer = ask(capped, route, bombs[coding], {"Content-Encoding": coding})
    assert (answer.status, WITH_BODY[route].encode() in answer.body) == (413, True)


@pytest.mark.parametrize("route", WITH_BODY)
def test_a_large_body_is_refused_unasked_or_as_it_comes(capped, route):
    token = f"Authorization: Bearer {capped.tokens['admin']}"
    lines = (token, f"Content-Length: {1 << 40}", "Expect: 100-continue")
    with connect(capped, head(route, *lines)) as client:
        assert client.recv(12) == b"HTTP/1.1 413"
    answer = ask(capped, route, iter([bytes(MIB)] * 17))
    assert (answer.status, WITH_BODY[route].encode() in answer.body) == (413, True)


@pytest.mark.parametrize("coding", PACKERS)
def test_a_compressed_body_must_be_whole(capped, coding):
    packed, headers = PACKERS[coding](EMPTY), {"Content-Encoding": coding}
    assert ask(capped, "POST /symbolize", packed, headers).json() == {"modules": []}
    assert ask(capped, "POST /symbolize", packed[:-1], headers).status == 400


def test_an_unknown_coding(capped):
    answer = ask(capped, "POST /symbolize", EMPTY, {"Content-Encoding": "gzip, br"})
    assert (answer.status, "zstd" in answer.headers["Accept-Encoding"]) == (415, True)


@pytest.mark.parametrize(
    ("route", "shape", "item", "count", "named"),
    [
        ("/symbolize", b'{"modules":[{"addresses":[%b{}]}]}', b"{},", 5_000_000, "max_addresses"),
        ("/buildid/abcd/units", b'{"addresses":[%b1]}', b'"ab",', 3_000_000, "max_addresses"),
        (
            "/symbolize",
            b'{"modules":[%b]}',
            b'{"build_id":"ab","addresses":[]},',
            400_000,
            "modules",
        ),
        (
            "/symbolize",
            b'{"source_lines":1000,"modules":[{"build_id":"ab","addresses":[%b1]}]}',
            *(b"1,", 900, "source_lines"),
        ),
        ("/fetch", b'{"builds":[%b{"build_id":"ab"}]}', b'{"build_id":"ab"},', 800_000, "items"),
    ],
    ids=["objects", "strings", "modules", "lines", "builds"],
)
def test_a_request_cannot_cost_far_more_than_its_size(capped, route, shape, item, count, named):
    answer = ask(capped, f"POST {route}", shape % (item * count))
    assert (answer.status, named.encode() in answer.body) == (413, True)


def test_unfinished_bodies_hold_no_place_and_only_so_much_memory(capped):
    start = head("POST /symbolize", f"Content-Length: {16 * MIB}") + bytes(15 * MIB)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(capped, start)) for _ in range(5)]
        refused = response_on(select.select(clients, [], [], 60)[0][0])
        assert (refused.status, b"max_request_size" in refused.read()) == (503, True)
        assert ask(capped, "POST /symbolize", EMPTY).status == 200
    product.wait_until(lambda: ask(capped, "POST /symbolize", EMPTY.ljust(15 * MIB)).status == 200)


def test_a_full_queue_refuses_work_and_downloads_go_on(capped, sample, large):
    cold = [sample.variant(number)[0] for number in (2, 3)]
    leaf = tools.address_of(sample.full, "leaf")
    queuing = [f"GET /buildid/abcd/{name}?address=0x1" for name in ("symbolize", "units")]
    queuing += ["GET /buildid/abcd/gsym", "GET /buildid/abcd/cfi", "GET /builds?file=a"]
    with contextlib.ExitStack() as stack:
        with workers_stopped(capped):
            lookups = [head(f"GET /buildid/{id}/symbolize?address={leaf:#x}") for id in cold]
            clients = [stack.enter_context(connect(capped, lookup)) for lookup in lookups]
            # A request that took a place for a moment could have one of the lookups refused.
            # This one takes none, since its coding is refused before that.
            probe = "POST /symbolize", EMPTY, {"Content-Encoding": "br"}
            product.wait_until(lambda: ask(capped, *probe).status == 503)
            for route in (*WITH_BODY, *queuing, "GET /metadata?key=file&value=a"):
                answer = ask(capped, route)
                assert (answer.status, b"max_pending_requests" in answer.body) == (503, True), route
            for build_id, content in (large, sample.variant(2)):
                assert capped.get(f"/buildid/{build_id}/debuginfo").body == content
            assert capped.get("/healthz").status == 200
        for client in clients:
            assert json.load(response_on(client))["results"][0]["frames"][-1]["function"] == "leaf"


def test_two_hundred_readers_that_stall(capped, large):
    path = f"/buildid/{large[0]}/debuginfo"
    before = memory(capped, "VmRSS")
    with contextlib.ExitStack() as stack:
        requests = [head(f"GET {path}", f"Accept-Encoding: {name}") for name in ("zstd", "br")]
        clients = [stack.enter_context(connect(capped, each, 4096)) for each in requests * 100]
        responses = [stack.enter_context(response_on(client)) for client in clients]
        assert {response.status for response in responses} == {200}
        assert capped.get(path).body == large[1]
        assert ask(capped, "POST /symbolize", EMPTY).status == 200
        assert memory(capped, "VmRSS") - before < 200 * MIB  # of 2,400 that are asked for
    product.wait_until(lambda: not open_blobs(capped))


@pytest.mark.parametrize(
    "sent",
    [
        head("GET /", "Authorization: Bearer TOKEN\x01"),
        head("GET /", "Authorization : Bearer TOKEN"),
        head("GET /", "Authorization: Bearer TOKEN" + "x" * 9000),
        head("GET /?token=TOKEN \x1b[2J"),
        head("POST /symbolize", "Transfer-Encoding: chunked") + b"TOKEN\r\n",
    ],
    ids=["control", "space", "long", "target", "chunk"],
)
def test_a_malformed_request_is_not_quoted(capped, sent):
    token = capped.tokens["admin"]
    with connect(capped, sent.replace(b"TOKEN", token.encode())) as client:
        response = response_on(client)
        assert (response.status, token in response.read().decode() + capped.log()) == (400, False)
