"""A server under a low limit on open files makes clients wait, and refuses none."""

import contextlib
import ssl

import pytest

from tests.support import product, tools
from tests.web.support import connect, head, is_open, response_on

LIMIT = 128
MISS = head("GET /buildid/abcd/debuginfo")


@pytest.fixture(scope="module")
def data(tmp_path_factory, large):
    data, tree = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("tree")
    product.index(data, tools.write_files(tree, dict([large])))
    return data


@pytest.fixture(autouse=True)
def _low_limit(data, monkeypatch):
    monkeypatch.setattr(product, "COMMAND", ["prlimit", f"--nofile={LIMIT}", *product.COMMAND])


def test_more_downloads_than_descriptors(data, large):
    download = head(f"GET /buildid/{large[0]}/debuginfo")
    with product.serving(data, "--workers=1") as server, contextlib.ExitStack() as stack:
        first = stack.enter_context(connect(server))
        # Each reads too little to end its download, and so holds a blob open.
        crowd = [stack.enter_context(connect(server, download, 16384)) for _ in range(2 * LIMIT)]
        product.wait_until(lambda: "ulimit -n" in server.log())
        first.sendall(download)
        assert response_on(first).read() == large[1]
        first.sendall(head(f"GET /buildid/{large[0]}/symbolize?address=0x1"))
        assert b'"found"' in response_on(first).read()
        for client in crowd:
            with client, response_on(client) as response:
                assert response.status == 200
        assert server.log().count(f"limit of {LIMIT} open files") == 1


def test_silent_connections_give_way_to_clients_that_wait(data, tmp_path):
    tools.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key -out chain",
        tmp_path,
    )
    keys = {"SYMSERVER_TLS_CERTIFICATE": tmp_path / "chain", "SYMSERVER_TLS_KEY": tmp_path / "key"}
    context = ssl.create_default_context(cafile=tmp_path / "chain")
    with contextlib.ExitStack() as stack:
        plain = stack.enter_context(product.serving(data, "--workers=1"))
        secure = stack.enter_context(product.serving(data, "--workers=1", env=keys))
        served = stack.enter_context(connect(plain, MISS))
        assert response_on(served).read() == b"not found\n"
        silent = [stack.enter_context(connect(plain)) for _ in range(LIMIT // 4)]
        greeted = [
            stack.enter_context(context.wrap_socket(connect(secure), server_hostname="127.0.0.1"))
            for _ in range(LIMIT // 8)
        ]
        for _ in greeted:  # these never start their handshakes
            stack.enter_context(connect(secure))
        late = stack.enter_context(connect(plain, MISS))
        with context.wrap_socket(connect(secure), server_hostname="127.0.0.1") as late_with_tls:
            late_with_tls.sendall(MISS)
            assert response_on(late_with_tls).status == response_on(late).status == 404
        assert is_open(served) and is_open(silent[-1])
        product.wait_until(lambda: not all(map(is_open, greeted)))
        with pytest.raises(ConnectionResetError):  # a clean close would be remembered as a miss
            silent[0].recv(1)
