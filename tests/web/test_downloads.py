import contextlib
import http.client
import socket
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import archives
from tests.support.product import wait_until

ZSTD = {"Accept-Encoding": "deflate, gzip, br, zstd"}
MODIFIED = "Tue, 14 Nov 2023 22:13:20 GMT"  # archives.MTIME


@pytest.fixture(params=["small", "large"])
def download(request, sample, large):
    small = sample.build_id, sample.debug.read_bytes()
    build_id, content = small if request.param == "small" else large
    return f"/buildid/{build_id}/debuginfo", content


def test_files_and_their_headers(server, sample, pool_directory):
    answer = server.get(f"/buildid/{sample.build_id.upper()}/executable/ignored?too")
    assert (answer.status, answer.body) == (200, sample.stripped.read_bytes())
    expected = {
        "Content-Type": "application/octet-stream",
        "Content-Length": str(len(answer.body)),
        "Content-Encoding": None,
        "Cache-Control": "public",
        "Vary": "Accept-Encoding",
        "Last-Modified": MODIFIED,
        "X-DEBUGINFOD-SIZE": str(len(answer.body)),
        "X-DEBUGINFOD-FILE": "/usr/bin/p",
        "X-DEBUGINFOD-ARCHIVE": str(pool_directory / "p.deb"),
    }
    assert {name: answer.headers[name] for name in expected} == expected


def test_an_odd_name_cannot_break_the_headers(server, large, pool_directory):
    headers = server.request("HEAD", f"/buildid/{large[0]}/debuginfo").headers
    assert headers["X-DEBUGINFOD-FILE"] == f"{pool_directory}/large%0D%0A%FF%25"
    assert "X-DEBUGINFOD-ARCHIVE" not in headers


def test_zstd_is_sent_only_to_those_who_accept_it(server, download):
    path, content = download
    stored, plain = server.get(path, ZSTD), server.get(path, {"Accept-Encoding": "zstd;q=0, *"})
    assert stored.headers["Content-Encoding"] == "zstd"
    assert stored.headers["X-DEBUGINFOD-SIZE"] == str(len(content))
    assert archives.run("zstd", "-dc", stdin=stored.body) == plain.body == content
    assert stored.headers["ETag"] != plain.headers["ETag"]


@pytest.mark.parametrize("headers", [{}, ZSTD])
def test_head_matches_get_on_one_connection(server, download, headers):
    seen = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for method in ("HEAD", "GET", "HEAD"):
            connection.request(method, download[0], headers=headers)
            response = connection.getresponse()
            response.read()
            seen.append((response.status, {**response.headers, "Date": None}))
    assert seen[0] == seen[1] == seen[2]
    ranged = server.request("HEAD", download[0], headers=headers | {"Range": "bytes=1-9"})
    assert (ranged.status, {**ranged.headers, "Date": None}) == seen[0]  # only GET has ranges


@pytest.mark.parametrize(
    ("wanted", "part"),
    [
        ("0-0", slice(1)),
        ("262140-1400000", slice(262140, 1400001)),
        ("-5", slice(-5, None)),
        ("11999000-", slice(11999000, None)),
        ("11999000-99999999", slice(11999000, None)),
    ],
)
def test_a_range_is_of_the_original_bytes(server, large, wanted, part):
    build_id, content = large
    answer = server.get(f"/buildid/{build_id}/debuginfo", ZSTD | {"Range": f"bytes={wanted}"})
    offsets = range(len(content))[part]
    assert (answer.status, answer.body) == (206, content[part])
    assert answer.headers["Content-Range"] == f"bytes {offsets[0]}-{offsets[-1]}/{len(content)}"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"If-None-Match": '"other", W/ETAG'}, 304),
        ({"If-None-Match": '"other"', "If-Modified-Since": MODIFIED}, 200),
        ({"If-Modified-Since": MODIFIED}, 304),
        ({"If-Modified-Since": "Mon, 13 Nov 2023 00:00:00 GMT"}, 200),
        ({"If-Match": "ETAG"}, 200),
        ({"If-Match": '"other"'}, 412),
        ({"Range": "bytes=0-3", "If-Range": "ETAG"}, 206),
        ({"Range": "bytes=0-3", "If-Range": '"other"'}, 200),
        ({"Range": "bytes=0-3", "If-Range": MODIFIED}, 200),
        ({"If-Unmodified-Since": MODIFIED}, 200),
        ({"If-Unmodified-Since": "Sun Nov  6 08:49:37 1994"}, 412),
        ({"If-Unmodified-Since": "Sun Nov  6 08:49:37 1994", "If-Match": "ETAG"}, 200),
        ({"If-Unmodified-Since": "Sun, 06 Nov 99999999999 08:49:37 GMT"}, 200),
        ({"If-None-Match": '"other"', "if-none-match": "ETAG"}, 304),
        ({"Range": "bytes=9999999-"}, 416),
        ({"Range": "bytes=5-2"}, 200),
        ({"Range": "bytes=0-1,4-5"}, 200),
        ({"X-DEBUGINFOD-MAXSIZE": "100"}, 406),
        ({"X-DEBUGINFOD-MAXSIZE": "0"}, 200),
    ],
)
def test_conditions(server, sample, headers, status):
    path = f"/buildid/{sample.build_id}/debuginfo"
    etag = server.get(path).headers["ETag"]
    answer = server.get(path, {name: text.replace("ETAG", etag) for name, text in headers.items()})
    assert answer.status == status
    assert (answer.body == sample.debug.read_bytes()) == (status == 200)
    assert ("Cache-Control" in answer.headers) == (status < 400)


@pytest.mark.parametrize(("name", "holder"), [(".text", "stripped"), (".debug_info", "debug")])
def test_a_section_comes_from_the_file_that_has_it(server, sample, name, holder):
    with getattr(sample, holder).open("rb") as file:
        content = ELFFile(file).get_section_by_name(name).data()
    path = f"/buildid/{sample.build_id}/section/{name}"
    assert server.get(path, ZSTD).body == content
    assert server.get(path, {"Range": "bytes=3-9"}).body == content[3:10]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/buildid/abcd/debuginfo", 404),
        ("GET", "/buildid/abcd/section/.text", 404),
        ("GET", "/buildid/abcd", 404),
        ("GET", "/buildid/ID/section/.bss", 404),
        ("GET", "/buildid/ID/section/text", 404),
        ("GET", "/buildid/abc/debuginfo", 400),
        ("GET", "/buildid/%ff%00/debuginfo", 400),
        ("GET", "/buildid/ID/section/" + "x" * 9000, 400),
        ("PUT", "/buildid/ID/debuginfo", 405),
        ("GET", "/healthz", 200),
    ],
    ids=lambda value: str(value)[:30],
)
def test_statuses(server, sample, method, path, status):
    assert server.request(method, path.replace("ID", sample.build_id)).status == status
    assert "Traceback" not in server.log()


def test_holdings_name_each_file_and_its_roles(server, sample):
    held = server.get(f"/buildid/{sample.build_id}").json()
    assert {file["origins"][0]["member"]: file["roles"] for file in held["files"]} == {
        "/usr/bin/p": ["executable"],
        "/usr/lib/debug/p.debug": ["debuginfo", "dwarf", "symbols"],
    }


def test_clients_that_vanish_leave_no_trace(server, large):
    def open_blobs():
        descriptors = Path(f"/proc/{server.process.pid}/fd").iterdir()
        with contextlib.suppress(FileNotFoundError):
            return sum(path.readlink().suffix == ".zst" for path in descriptors)

    path, log = f"/buildid/{large[0]}/debuginfo", server.log()
    for coding in ["zstd", "identity"] * 5:
        for patience in (0, 1, 200_000):
            with socket.create_connection(("127.0.0.1", server.port)) as client:
                request = f"GET {path} HTTP/1.1\r\nHost: x\r\nAccept-Encoding: {coding}\r\n\r\n"
                client.sendall(request.encode())
                if patience:
                    client.recv(patience, socket.MSG_WAITALL)
    assert server.get(path).body == large[1]
    wait_until(lambda: open_blobs() == 0)
    assert server.log() == log
