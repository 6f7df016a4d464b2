"""idle_timeout ends the connections that make no progress, and only those."""

import contextlib
import http.client
import json
import ssl
import time

import pytest

from tests.support import product, tools
from tests.web.support import connect, head, is_open, open_blobs, response_on, workers_stopped

IMPATIENT = {"SYMSERVER_IDLE_TIMEOUT": "1"}
MISS = head("GET /buildid/abcd/debuginfo")


@pytest.fixture(scope="module")
def data(tmp_path_factory, sample, large):
    data, tree = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("tree")
    product.index(data, tools.write_files(tree, dict([large, sample.variant(2)])))
    return data


def stalled_requests(large):
    download = f"GET /buildid/{large[0]}/debuginfo"
    return {
        "silent": b"",
        "half a request": MISS[:-9],
        "half a body": head("POST /symbolize", "Content-Length: 99") + b"{",
        "after the fast path": MISS,
        "after aiohttp": head("GET /healthz"),
        "not reading": head(download),
        "not reading what is stored": head(download, "Accept-Encoding: zstd"),
    }


def test_who_is_closed_and_who_is_not(data, sample, large):
    with (
        product.serving(data, "--workers=1", env=IMPATIENT) as server,
        contextlib.ExitStack() as stack,
    ):

        def client(sent):
            return stack.enter_context(connect(server, sent, 16384))

        server.symbolize(large[0], [1])  # starts the worker
        with workers_stopped(server):
            waiting = client(head(f"GET /buildid/{sample.variant(2)[0]}/symbolize?address=0x1"))
            slow = response_on(client(head(f"GET /buildid/{large[0]}/debuginfo")))
            read = b""
            for _ in range(2):  # so that those two outlast the timeout twice
                stalled = {name: client(sent) for name, sent in stalled_requests(large).items()}
                trickling = [
                    client(head("POST /profile", "Content-Length: 99999")),
                    client(MISS[:-2] + b"X-Endless: "),
                ]
                while any(map(is_open, [*stalled.values(), *trickling])):
                    read += slow.read(32768)
                    assert not slow.isclosed(), [n for n, each in stalled.items() if is_open(each)]
                    for each in trickling:
                        with contextlib.suppress(ConnectionError):
                            each.send(b"x")
                    time.sleep(0.05)
            refusal = response_on(stalled["half a body"])
            assert (refusal.status, b"idle_timeout" in refusal.read()) == (408, True)
        assert read + slow.read() == large[1]
        assert json.load(response_on(waiting))["status"] == "found"
        product.wait_until(lambda: not open_blobs(server))


def test_under_tls(data, large, tmp_path):
    tools.shell(
        "openssl ecparam -genkey -name prime256v1 -out key\n"
        "openssl req -x509 -key key -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out chain",
        tmp_path,
    )
    keys = {"SYMSERVER_TLS_CERTIFICATE": tmp_path / "chain", "SYMSERVER_TLS_KEY": tmp_path / "key"}
    context = ssl.create_default_context(cafile=tmp_path / "chain")
    with product.serving(data, "--workers=1", env=IMPATIENT | keys) as server:
        clients = [connect(server), connect(server, b"\x16\x03\x01")]  # in the handshake
        for sent in stalled_requests(large).values():
            secure = context.wrap_socket(connect(server, window=16384), server_hostname="127.0.0.1")
            secure.sendall(sent)
            clients.append(secure)
        product.wait_until(lambda: not any(map(is_open, clients)) and not open_blobs(server), 30)
        for client in clients:
            client.close()
        connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
        with contextlib.closing(connection):
            connection.request("GET", f"/buildid/{large[0]}/debuginfo")
            assert connection.getresponse().read() == large[1]
