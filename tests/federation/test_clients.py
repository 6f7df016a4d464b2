"""Commands and calls that are given a plain debuginfod server."""

import contextlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import symserver
from tests.federation.support import LEAF_CHAIN, chain, reply, scripted
from tests.support import product, tools
from tests.support.elfutils import debuginfod, in_private_network


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/symserver/store"


@in_private_network
def test_elfutils_on_either_side(program, original, build, tmp_path):
    tree = tools.write_files(tmp_path / "tree", {"debug": original.debug, "other": build.debug})
    with debuginfod(tmp_path / "above", "-F", tree) as above:
        with (
            product.serving(tmp_path / "data", env={"SYMSERVER_UPSTREAMS": above.url}) as ours,
            debuginfod(tmp_path / "below", upstreams=[ours.url]) as below,
        ):
            assert below.get(build.path("debuginfo")).body == build.debug
            assert below.get(build.path("executable")).status == 404
            assert chain(ours.symbolize(original.id, [original.leaf])) == LEAF_CHAIN
            source = ours.get(original.path(f"source{program.parent}/a.c"))
            assert source.body.decode() == tools.SOURCES["a.c"]
        with symserver.connect(above.url) as symbolizer:  # a body that it will not read to the end
            many = symserver.Module("ab", [1 << 63] * 300_000)
            assert symbolizer.symbolize([many])[0].status == "missing"
        asking = ("--build-id", build.id, hex(build.leaf))
        product.symserver("slice", "--server", above.url, "-o", tmp_path / "slice", *asking)
    assert "h.h:1" in tools.run("eu-addr2line", "-e", tmp_path / "slice", hex(build.leaf))
    offline = product.symserver("symbolize", *asking, env={"DEBUGINFOD_URLS": above.url})
    assert "twice at" in offline.stdout


def test_calls_send_their_token_and_share_the_cache(build):
    module = symserver.Module(build.id, [build.leaf])
    with scripted() as plain:
        plain.offer(build)
        with symserver.connect(plain.url, token="word") as symbolizer:
            [answer] = symbolizer.symbolize([module])
        assert [(f.function, f.line) for f in answer.results[0].frames] == LEAF_CHAIN
        assert symserver.fetch_slice(plain.url, module, token="word").revision == answer.revision
    assert [headers["Authorization"] for _, headers in plain.seen] == ["Bearer word"]


def test_commands_send_credentials_and_bound_the_cache(build, cache, tmp_path):
    tools.write_files(tmp_path, {"headers": "X-Api-Key: key\n"})
    env = {
        "SYMSERVER_TOKEN": "word",
        "DEBUGINFOD_HEADERS_FILE": tmp_path / "headers",
        "SYMSERVER_MAX_STORE_SIZE": "100B",
    }
    with scripted() as plain:
        plain.offer(build)
        asking = ("--server", plain.url, "--build-id", build.id, hex(build.leaf))
        assert "twice at" in product.symserver("symbolize", *asking, env=env).stdout
    [(_, headers)] = plain.seen
    assert (headers["Authorization"], headers["X-Api-Key"]) == ("Bearer word", "key")
    assert (cache / "blobs").is_dir()
    assert [path for path in (cache / "blobs").rglob("*") if path.is_file()] == []


def test_a_lookup_in_a_local_store_asks_its_upstreams(build, tmp_path):
    (tmp_path / "empty").mkdir()
    product.index(tmp_path / "data", tmp_path / "empty")
    asking = ("symbolize", "--data", tmp_path / "data", "--build-id", build.id, hex(build.leaf))
    with scripted() as upstream:
        upstream.offer(build)
        assert "twice at" not in product.symserver(*asking).stdout
        env = {"SYMSERVER_UPSTREAMS": upstream.url}
        assert "twice at" in product.symserver(*asking, env=env).stdout


def test_asking_a_symserver_imports_little(server, upstream, build, cache):
    upstream.offer(build)
    script = (
        "import sys; from symserver.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    asking = ("symbolize", "--server", server.url, "--build-id", build.id, hex(build.leaf))
    words = tools.run(sys.executable, "-c", script, *asking).split()
    assert "twice" in words
    assert not {"aiohttp", "asyncio", "sqlite3", "elftools"} & set(words)
    assert not cache.exists()


_RELAYED = ("Content-Type", "Content-Encoding")


@contextlib.contextmanager
def proxy_for(server):
    """Passes requests on, but answers with an HTML 404 while `refusals` is above 0."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            proxy.seen.append(self.command)
            if proxy.refusals > 0 or (proxy.blocks_posts and self.command == "POST"):
                proxy.refusals -= 1
                self.send_error(404)
                return
            status, headers, body = server.request(
                self.command, self.path, body, dict(self.headers)
            )
            kept = {name: value for name, value in headers.items() if name in _RELAYED}
            reply(body, status, kept)(self)

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        proxy.seen, proxy.refusals, proxy.blocks_posts = [], 0, False
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def status_of(symbolizer, build):
    return symbolizer.symbolize([symserver.Module(build.id, [build.leaf])])[0].status


def test_a_proxys_404_does_not_make_a_downloader(server, upstream, build, cache):
    upstream.offer(build)
    with proxy_for(server) as proxy, symserver.connect(proxy.url) as symbolizer:
        for _ in range(2):
            proxy.refusals = 1
            assert status_of(symbolizer, build) == "found"
        proxy.refusals = 100
        with pytest.raises(symserver.ServerError, match="404"):
            status_of(symbolizer, build)
    assert set(proxy.seen) == {"POST"}
    assert not cache.parent.exists()


def test_a_client_that_starts_in_an_outage_goes_back_to_asking(server, upstream, build, cache):
    upstream.offer(build)
    with proxy_for(server) as proxy, symserver.connect(proxy.url) as symbolizer:
        proxy.refusals = 100
        assert status_of(symbolizer, build) == "missing"
        assert not list(cache.parent.glob("servers/*"))
        proxy.refusals, proxy.seen = 0, []
        assert status_of(symbolizer, build) == "found"
    assert proxy.seen == ["POST"]


def test_a_plain_server_is_checked_again(server, upstream, build, cache, monkeypatch):
    monkeypatch.setattr("symserver.client.remote._SECONDS_BETWEEN_CHECKS", 0)
    upstream.offer(build)
    with proxy_for(server) as proxy, symserver.connect(proxy.url) as symbolizer:
        proxy.blocks_posts = True
        assert status_of(symbolizer, build) == "found"
        [marker] = cache.parent.glob("servers/*")
        proxy.blocks_posts, proxy.seen = False, []
        assert status_of(symbolizer, build) == "found"
    assert (proxy.seen, marker.exists()) == (["POST"], False)
