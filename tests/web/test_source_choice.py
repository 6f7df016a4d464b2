"""Without an MD5, a package's source is served only if something shows that it is the build's."""

import contextlib
import sqlite3

import pytest

from tests.support import archives, tools
from tests.uploads.support import guarded_server, put


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with guarded_server(tmp_path_factory.mktemp("data")) as server:
        yield server


class Shop:
    """A program whose header has a path that no other test uses."""

    def __init__(self, server, directory, parent):
        self.server, self.directory = server, directory
        self.header = f"{parent}/{directory.name}/h.h"
        compiler = f"gcc -O2 -g -ffile-prefix-map={directory}={parent}/{directory.name}"
        self.program = tools.build_program(directory, compiler)
        self.id = tools.build_id(self.program)

    def send(self, name, files, **fields):
        path = self.directory / name
        if fields:
            archives.make_deb(path, files, "gz", **fields)
        else:
            archives.make_tar(path, files)
        assert put(self.server, name, path.read_bytes()).status == 200

    def send_build(self, version=None):
        if version is None:
            assert put(self.server, "prog", self.program.read_bytes()).status == 200
        else:
            fields = {"Package": "shop-dbgsym", "Source": "shop", "Version": version}
            self.send(f"dbg_{version}_all.deb", {"/p": self.program.read_bytes()}, **fields)

    def send_header(self, version, source="shop"):
        fields = {"Package": f"lib{source}-dev", "Source": source, "Version": version}
        self.send(f"{source}_{version}_all.deb", {self.header: version.encode()}, **fields)

    def served(self):
        answer = self.server.get(f"/buildid/{self.id}/source{self.header}")
        assert answer.status in (200, 404)
        return answer.body.decode() if answer.status == 200 else None


def test_another_versions_header_is_not_served(server, tmp_path):
    shop = Shop(server, tmp_path, "/usr/include")
    shop.send_build("2.0")
    shop.send_header("1.0")
    shop.send_header("2.36", source="glibc")
    assert shop.served() is None
    shop.send_header("2.0")
    assert shop.served() == "2.0"


@pytest.mark.parametrize(
    ("parent", "expected"), [("/usr/include", None), ("/usr/src/debug/shop-3.0-1", "3.0-1")]
)
def test_a_loose_build_needs_the_version_in_a_path(server, tmp_path, parent, expected):
    shop = Shop(server, tmp_path, parent)
    shop.send_build()
    shop.send_header("3.0-1")
    assert shop.served() == expected


def test_a_supplied_source_gives_way_to_the_builds_own(server, tmp_path):
    shop = Shop(server, tmp_path, "/usr/src")
    shop.send_build()
    shop.send("shop-1.0.tar", {shop.header: b"1.0"})
    shop.send("other.tar", {shop.header: b"other", "p": other_program(shop)})
    assert shop.served() is None
    shop.send("supplied.tar", {shop.header: b"supplied"})
    assert shop.served() == "supplied"
    shop.send("prog.sources.tar", {shop.header: b"own", "p": shop.program.read_bytes()})
    assert shop.served() == "own"
    shop.send("prog.sources.tar", {shop.header: b"next", "p": other_program(shop)})
    assert shop.served() == "own"


def other_program(shop):
    return shop.program.read_bytes().replace(bytes.fromhex(shop.id), bytes.fromhex(shop.id)[::-1])


@pytest.mark.parametrize("has_right_one", [False, True])
def test_the_first_releases_guess_is_dropped(server, tmp_path, has_right_one):
    shop = Shop(server, tmp_path, "/usr/include")
    shop.send_build("5.0")
    shop.send_header("4.0")
    columns = "name, digest, size, stored_size, trust, path, member, mtime"
    with contextlib.closing(sqlite3.connect(server.data / "catalog.sqlite")) as catalog, catalog:
        catalog.execute(
            f"INSERT INTO sources (file, {columns})"
            f" SELECT (SELECT id FROM files WHERE build_id = ?), {columns}"
            " FROM offered_sources WHERE name = ?",
            (shop.id, shop.header),
        )
    assert server.get(f"/buildid/{shop.id}").json()["sources"] == 1
    if has_right_one:
        shop.send_header("5.0")
    assert shop.served() == ("5.0" if has_right_one else None)
    assert server.get(f"/buildid/{shop.id}").json()["sources"] == has_right_one


def test_the_etag_changes_when_sources_arrive(server, tmp_path):
    shop = Shop(server, tmp_path, "/usr/include")
    shop.send_build("6.0")
    leaf = tools.address_of(shop.program, "leaf")
    route = f"/buildid/{shop.id}/symbolize?address={leaf:#x}&source_lines=1"
    held = {"If-None-Match": server.get(route).headers["ETag"]}
    assert server.get(route, held).status == 304
    shop.send_header("6.0")
    answer = server.get(route, held)
    assert answer.json()["results"][0]["frames"][0]["source"]["lines"] == ["6.0"]
    assert server.get(route, {"If-None-Match": answer.headers["ETag"]}).status == 304
