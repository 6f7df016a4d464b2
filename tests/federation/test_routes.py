"""What a miss on each route fetches."""

import gzip
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

from tests.federation.support import LEAF_CHAIN, chain, read_build, reply, scripted
from tests.support import product, tools


def section_of(data, name):
    return ELFFile(io.BytesIO(data)).get_section_by_name(name)


def test_files_are_fetched_once_and_kept(server, upstream, build):
    upstream.offer(build)
    assert server.get(f"/buildid/{build.id}").status == 404
    assert upstream.asked(build) == []
    for _ in range(2):
        assert server.get(build.path("debuginfo")).body == build.debug
        assert server.get(build.path("executable")).body == build.stripped
    assert upstream.asked(build) == ["debuginfo", "executable"]
    held = server.get(f"/buildid/{build.id}")
    assert [file["trust"] for file in held.json()["files"]] == ["upstream"] * 2
    assert b"secret" not in held.body


def test_waiting_requests_share_a_fetch(server, upstream, build):
    release = threading.Event()
    upstream.routes[build.path("debuginfo")] = lambda h: release.wait(60) and reply(build.debug)(h)
    with ThreadPoolExecutor(6) as threads:
        answers = [threads.submit(server.get, build.path("debuginfo")) for _ in range(6)]
        product.wait_until(lambda: upstream.asked(build))
        server.get("/healthz")
        release.set()
    assert {answer.result().body for answer in answers} == {build.debug}
    assert upstream.asked(build) == ["debuginfo"]


def test_a_miss_is_remembered(server, upstream, build):
    assert server.get(build.path("debuginfo")).status == 404
    for _ in range(2):
        assert server.symbolize(build.id, [1])["status"] == "missing"
    assert upstream.asked(build) == ["debuginfo", "executable"]


def test_sections_come_from_the_file_that_has_them(server, upstream, build):
    upstream.offer(build)
    assert server.get(build.path("section/.text")).body == (
        section_of(build.stripped, ".text").data()
    )
    assert upstream.asked(build) == ["executable"]
    assert server.get(build.path("section/.debug_line")).body == (
        section_of(build.debug, ".debug_line").data()
    )
    assert server.get(build.path("section/.bss")).status == 404


def test_lookups_fetch_the_executable_only_for_file_offsets(server, upstream, build):
    upstream.offer(build)
    assert chain(server.symbolize(build.id, [build.leaf])) == LEAF_CHAIN
    assert upstream.asked(build) == ["debuginfo"]
    [offset] = ELFFile(io.BytesIO(build.stripped)).address_offsets(build.leaf)
    assert chain(server.symbolize(build.id, [offset], kind="file_offset")) == LEAF_CHAIN


def test_the_executable_answers_when_it_is_all_there_is(server, upstream, build):
    upstream.routes[build.path("executable")] = build.stripped
    module = server.symbolize(build.id, [build.leaf])
    assert chain(module) == [("leaf", None)]
    assert "retryable" not in module


def test_a_dwz_file_is_fetched_too(server, upstream, tmp_path):
    program = tools.build_program(tmp_path)
    tools.shell("cp prog twin && dwz -m common prog twin", tmp_path)
    build = read_build(program)
    upstream.offer(build)
    common = f"/buildid/{tools.build_id(tmp_path / 'common')}/debuginfo"
    upstream.routes[common] = (tmp_path / "common").read_bytes()
    assert chain(server.symbolize(build.id, [build.leaf])) == LEAF_CHAIN
    assert common in dict(upstream.seen)


@pytest.mark.parametrize(
    ("route", "reader"),
    [
        ("units?address={:#x}", "eu-addr2line -e out {:#x}"),
        ("gsym", "llvm-gsymutil-19 out --address={:#x}"),
    ],
)
def test_exports(server, upstream, build, tmp_path, route, reader):
    upstream.offer(build)
    (tmp_path / "out").write_bytes(server.get(build.path(route.format(build.leaf))).body)
    assert "h.h:1" in tools.shell(reader.format(build.leaf), tmp_path)


def test_a_source_of_a_build_that_is_not_held(server, upstream, build, program):
    upstream.offer(build)
    path = build.path(f"source{program.parent}/a.c")
    upstream.routes[path] = reply(b"cut", length=False)
    assert server.get(path).status == 503
    upstream.routes[path] = b"the source\n"
    assert [server.get(path).body for _ in range(2)] == [b"the source\n"] * 2
    assert [seen for seen, _ in upstream.seen].count(path) == 2


@pytest.mark.parametrize(
    ("coding", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_encoded_bodies(server, upstream, build, coding, pack):
    path = build.path("debuginfo")

    def get(body):
        upstream.routes[path] = reply(body, headers={"Content-Encoding": coding})
        return server.get(path)

    bomb = get(pack(build.debug + bytes(2_000_000)))
    assert bomb.status == 413 and b"max_upstream_size" in bomb.body
    assert get(pack(build.debug)[:-1]).status == 503
    assert get(pack(build.debug[:999]) + pack(build.debug[999:])).body == build.debug


def test_metadata_is_complete_only_if_the_upstream_answers(server, upstream, build):
    path = f"/metadata?key=buildid&value={build.id}"
    upstream.routes[path] = b"<html>"
    assert server.get(path).json() == {"results": [], "complete": False}
    listed = {"results": [{"type": "executable", "buildid": build.id, "file": "/p"}]}
    upstream.routes[path] = json.dumps(listed | {"complete": True}).encode()
    assert server.get(path).json() == listed | {"complete": True}


def test_whose_credentials_go_where(server, upstream, build):
    path = build.path("debuginfo")
    with scripted() as other:
        upstream.routes[path] = reply(status=302, headers={"Location": build.path("moved")})
        target = {"Location": f"{other.url}/file?signature=a%2Fb"}
        upstream.routes[build.path("moved")] = reply(status=307, headers=target)
        other.routes["/file?signature=a%2Fb"] = build.debug
        caller = {"Authorization": "Bearer mine", "X-Forwarded-For": "first"}
        assert server.get(path, caller).body == build.debug
    for headers in (dict(upstream.seen)[build.path(name)] for name in ("debuginfo", "moved")):
        assert headers["Authorization"] == "Basic dXNlcjpzZWNyZXQtd29yZA=="
        assert headers["X-Api-Key"] == "secret-key"
        assert headers["X-Forwarded-For"] == "first, 127.0.0.1"
    [(_, headers)] = other.seen
    assert "Authorization" not in headers and "X-Api-Key" not in headers
