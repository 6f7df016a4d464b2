"""PUT /upload/NAME."""

import contextlib
import gzip
import hashlib
import socket

import pytest

from tests.support import archives, product
from tests.uploads.support import bearer, put

LIMIT = 4 << 20


def scratch_files(server):
    return list((server.data / "tmp").glob("*"))


@contextlib.contextmanager
def begun_upload(server, token, length, *more):
    """A connection on which only the headers have been sent."""
    lines = ["PUT /upload/x HTTP/1.1", "Host: x", f"Content-Length: {length}", *more]
    lines += [f"Authorization: Bearer {token}", "", ""]
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall("\r\n".join(lines).encode())
        yield connection


def test_a_file_is_served_once_it_is_acknowledged(server, sample):
    build_id, content = sample.variant(100, padding=3_000_000)
    expected = {"build_ids": [build_id], "files": 1, "sources": 0, "conflicts": []}
    assert put(server, "a%20b", content).json() == expected | {"files_added": 1}
    assert server.get(f"/buildid/{build_id}/debuginfo").body == content
    [file] = server.get(f"/buildid/{build_id}").json()["files"]
    assert (file["trust"], file["origins"]) == ("uploaded", [{"path": "upload:a b"}])
    assert put(server, "again", iter([content])).json() == expected | {"files_added": 0}


def test_a_package_names_the_members_left_out(server, sample, tmp_path):
    build_id, content = sample.variant(101)
    members = {"/usr/bin/good": content, "/usr/bin/cut": content[:900]}
    answer = put(server, "p.deb", archives.make_deb(tmp_path / "p.deb", members).read_bytes())
    assert answer.json()["build_ids"] == [build_id]
    assert "/usr/bin/cut" in answer.json()["left_out"]


@pytest.mark.parametrize(
    ("name", "body", "code"),
    [("a", b"text", "no_build_id"), ("a", b"", "no_build_id"), ("a.deb", b"<html>", "malformed")],
)
def test_a_useless_body_is_refused(server, name, body, code):
    answer = put(server, name, body)
    assert (answer.status, answer.json()["error"]["code"]) == (422, code)
    assert not scratch_files(server)


@pytest.mark.parametrize("name", ["", "../x", "..%2Fx", "/etc/passwd", "a%00", "a%0Ab", "x" * 256])
def test_a_name_is_no_path(server, sample, name):
    build_id, content = sample.variant(102)
    answer = put(server, name, content)
    assert (answer.status, answer.json()["error"]["code"]) == (400, "invalid_request")
    assert server.get(f"/buildid/{build_id}").status == 404


def test_the_limit_counts_the_bytes_that_arrive(server, sample):
    build_id, content = sample.variant(103)
    fitting = content.ljust(LIMIT, b"\0")
    for body, headers in (
        (iter([fitting, b"\0"]), {}),
        (gzip.compress(fitting + b"\0"), {"Content-Encoding": "gzip"}),
    ):
        answer = put(server, "x", body, headers)
        assert answer.status == 413 and b"max_upload_size" in answer.body
    assert not scratch_files(server)
    assert put(server, "x", fitting).json()["build_ids"] == [build_id]


@pytest.mark.parametrize("expect", [(), ("Expect: 100-continue",)])
@pytest.mark.parametrize(
    ("scope", "length", "status"), [("none", 9, 401), ("read", 9, 403), ("upload", LIMIT + 1, 413)]
)
def test_refusals_come_before_the_body(server, scope, length, status, expect):
    with begun_upload(server, server.tokens.get(scope, "wrong"), length, *expect) as connection:
        answer = connection.recv(4096).decode()
    assert answer.startswith(f"HTTP/1.1 {status} ") and "Connection: close" in answer


def test_a_welcome_body_is_asked_for(server, sample):
    content, token = sample.variant(104)[1], server.tokens["upload"]
    with begun_upload(server, token, len(content), "Expect: 100-continue") as connection:
        assert connection.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(content)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200 ")


def test_a_cut_upload_leaves_nothing(server, sample):
    build_id, content = sample.variant(105, padding=2_000_000)
    with begun_upload(server, server.tokens["upload"], len(content)) as connection:
        connection.sendall(content[:-1])  # which would pass for a whole ELF file
        product.wait_until(lambda: any(f.stat().st_size for f in server.data.glob("tmp/*/body")))
    product.wait_until(lambda: not scratch_files(server))
    assert server.get(f"/buildid/{build_id}").status == 404


def test_asking_what_is_missing(server, sample):
    def ask(digests):
        return server.post("/uploads/missing", {"sha256": digests}, bearer(server.tokens["upload"]))

    contents = [sample.variant(number)[1] for number in (106, 107)]
    put(server, "x", contents[0])
    held, absent = (hashlib.sha256(content).hexdigest() for content in contents)
    assert ask([held, absent]).json() == {"missing": [absent], "max_upload_size": LIMIT}
    assert ask(["xyz"]).status == 400


def test_a_body_that_belies_its_encoding(server):
    answer = put(server, "x", b"not gzip" * 99, {"Content-Encoding": "gzip"})
    assert answer.status == 400 and b"Content-Encoding" in answer.body
    assert not scratch_files(server)
