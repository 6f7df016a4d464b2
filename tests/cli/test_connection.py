"""The client's own HTTP must write and read what Python's `http.client` does."""

import contextlib
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from symserver.client.connection import Connection, ProtocolError
from symserver.client.http import Server
from symserver.wire.errors import ServerError

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
WHOLE = [
    OK + b"content-length:  2 \r\nX-Note: a: b\r\nX-Note: c\r\n\r\nhi",
    OK + b"Content-Length: 2\r\nConnection: Close\r\n\r\nhi",
    OK + b"Content-Length: 0\r\nX-Note: \xe9\r\n\r\n",
    OK + b"\r\nup to the end",
    OK + b"Content-Length: many\r\n\r\nup to the end",
    b"HTTP/1.1 200\nContent-Length: 2\n\nhi",
    b"HTTP/1.0 404 Not Found\r\nContent-Length: 2\r\n\r\nno",
    b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nhi",
    b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
    b"HTTP/1.1 100 Continue\r\nX-Note: early\r\n\r\n" * 2 + OK + b"Content-Length: 2\r\n\r\nhi",
    CHUNKED + b"2;name=value\r\n\r\n\r\nA\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n",
    OK + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
]
BROKEN = [
    b"",
    b"SSH-2.0-OpenSSH\r\n",
    b"HTTP/1.1 2000 OK\r\n\r\n",
    OK + b"Content-Length: 9\r\n\r\nhi",
    OK + b"X-Note: " + b"x" * 70_000 + b"\r\n\r\n",
    OK + b"X-Note: x\r\n" * 101 + b"\r\n",
    CHUNKED + b"2\r\nhi\r\n",
    CHUNKED + b"9\r\nhi",
    CHUNKED + b"what\r\n",
]


@contextlib.contextmanager
def answering(*answers):
    """Yields a port, and a list that gets each request. Each answer ends its connection."""
    requests = []

    def serve():
        for answer in answers:
            with listener.accept()[0] as client, client.makefile("rb") as stream:
                line, headers = stream.readline(), http.client.parse_headers(stream)
                body = stream.read(int(headers.get("Content-Length", 0)))
                requests.append((line, sorted(headers.items()), body))
                with contextlib.suppress(ConnectionError):
                    client.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        served = pool.submit(serve)
        yield listener.getsockname()[1], requests
        served.result()


def ours(port, method="GET", body=None, headers=()):
    with contextlib.closing(Connection("127.0.0.1", port, 30, is_secure=False)) as it:
        it.exchange(method, "/a?b", body, dict(headers), lambda interim: None)
        return it.status, it.headers.get("x-NOTE"), it.read_body(), it.is_reusable


def pythons(port, method="GET", body=None, headers=()):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as it:
        it.request(method, "/a?b", body, dict(headers))
        with it.getresponse() as got:
            return got.status, got.headers.get("x-NOTE", ""), got.read(), not got.will_close


@pytest.mark.parametrize("answer", WHOLE, ids=range(len(WHOLE)))
def test_answers_are_read_alike(answer):
    with answering(answer, answer) as (port, _):
        assert ours(port) == pythons(port)


@pytest.mark.parametrize("answer", BROKEN, ids=range(len(BROKEN)))
def test_broken_answers_are_refused_alike(answer):
    with answering(answer, answer) as (port, _):
        with pytest.raises(http.client.HTTPException):
            pythons(port)
        with pytest.raises(ServerError, match=f"^no answer from http://127.0.0.1:{port}: "):
            Server(f"127.0.0.1:{port}", 30).fetch("GET", "/")


@pytest.mark.parametrize(
    "answer", [OK + b"Content-Le", OK + b"Content-Length: %d\r\n\r\n" % 10**18]
)
def test_a_cut_answer_is_not_taken_for_an_empty_one(answer):
    with answering(answer) as (port, _), pytest.raises(ProtocolError, match="ends early"):
        ours(port)


@pytest.mark.parametrize(
    "asked",
    [
        ("GET", None, {}),
        ("POST", None, {"Authorization": "Bearer x"}),
        ("POST", b"{}", {"accept-encoding": "zstd", "Host": "other"}),
        ("PUT", [b"a", b"bc"], {"Content-Length": "3"}),
    ],
)
def test_requests_are_written_alike(asked):
    with answering(WHOLE[0], WHOLE[0]) as (port, requests):
        ours(port, *asked)
        pythons(port, *asked)
    assert requests[0] == requests[1]


@pytest.mark.parametrize("path, value", [("/a b", ""), ("/a\r\nX: y", ""), ("/", "a\r\nX: y")])
def test_text_cannot_add_to_a_request(path, value):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(f"127.0.0.1:{listener.getsockname()[1]}", 30, {"X-Key": value})
        with pytest.raises(ServerError, match=r"without spaces|line break"):
            server.fetch("GET", path)
        with listener.accept()[0] as client:
            assert client.recv(1) == b""


def test_a_kept_connection_that_was_closed_is_replaced():
    with answering(WHOLE[0], WHOLE[0]) as (port, _):
        server = Server(f"127.0.0.1:{port}", 30)
        assert [server.fetch("GET", "/") for _ in range(2)] == [b"hi", b"hi"]
        server.close()
