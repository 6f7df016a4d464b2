"""What repositories offer: how that is kept, refreshed and shown."""

import asyncio
import io
import sqlite3
import subprocess
import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path
from typing import NamedTuple

import pytest

from indexer.base.release import Release, ReleaseFormat
from indexer.repositories.model import OfferedPackage, PackageKind
from indexer.repositories.package_table import PackageTable, pack
from symserver.settings import Settings
from symserver.symbolize.service import open_service
from symserver.text.forms.kernel_packages import kernel_package
from tests.support import tools
from tests.support.file_server import FileServer
from tests.support.product import index, serving, symserver, wait_until
from tests.support.repositories_apt import (
    ARCHITECTURE,
    make_debs,
    make_package,
    publish,
    sources_line,
)
from tests.support.signing import signing_key

UNKNOWN = "ab" * 20
JSON = {"Content-Type": "application/json", "Accept": "application/json"}


class Archive(NamedTuple):
    root: Path
    files: FileServer
    line: str

    def publish(self, *releases, **options):
        packages = [package for release in releases for package in release.packages]
        publish(self.root, packages, signing_key(), **options)

    def downloads(self):
        return sorted(Path(path).name.split("_" + ARCHITECTURE)[0] for path in self._packages())

    def _packages(self):
        return [path for path in self.files.paths if path.endswith(".deb")]


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shops")
    return [make_debs(directory / version, "shop", version) for version in ("1.0-1", "2:1.1-1")]


@pytest.fixture
def archive(tmp_path, shops):
    with FileServer(tmp_path / "archive") as files:
        archive = Archive(files.root, files, sources_line(files.url, signing_key()))
        archive.publish(shops[0])
        yield archive


def ask(data, line, build_id, **settings):
    """What a command finds: the packages that offer the build, and why there may be more."""

    async def run():
        options = Settings().changed(data=str(data), **{"repositories": (line,)} | settings)
        async with open_service(options, create=True) as service:
            found = await service.offered.for_build(build_id)
            failure = service.offered.failure()
            assert service.offered.may_offer(build_id) == bool(found or failure)
            return [each.package.release.name for each in found], failure and str(failure)

    return asyncio.run(run())


def test_the_table_finds_what_a_plain_search_finds():
    def package(name, source, *ids):
        release = Release(ReleaseFormat.RPM, name, "1-1", "x86_64", source, "1-1")
        return OfferedPackage(PackageKind.BINARY, release, (), ids[:1], ids[1:])

    twin = "0123456789abcdef"  # ids that differ only after the part that is indexed
    packages = [
        package("zlib", "zlib", "ff" * 20, "00" * 20),
        package("Xorg", "xorg", twin + "00", "beef"),
        package("xorg", "xorg", twin + "11"),
        package("attr", "zlib", twin),
    ]
    content = io.BytesIO()
    assert pack(packages, content)[0] == len(packages)
    table = PackageTable.unpack(content.getvalue())
    for each in packages:
        assert table.named(each.release.name) == [each]
        for build_id in each.build_ids + each.executable_ids:
            assert table.may_have(build_id) and table.with_build(build_id) == [each]
    assert table.with_build(twin + "22") == table.with_build("go/id") == []
    assert not table.may_have("fe" * 20) and not table.may_have("go/id")
    assert sorted(dict(table.builds_starting("012"))) == [twin, twin + "00", twin + "11"]
    assert set(table.names_starting("XO")) == set(packages[1:3])
    assert set(table.from_source("zlib")) == {packages[0], packages[3]}


def test_a_command_refreshes_only_what_is_absent_stale_or_damaged(archive, shops, tmp_path):
    data, (old, new) = tmp_path / "data", shops
    assert ask(data, archive.line, old.build_id) == (["shop-dbgsym"], None)
    archive.publish(old, new)
    archive.files.requests.clear()
    assert ask(data, archive.line, new.build_id) == ([], None)
    assert archive.files.paths == []
    assert ask(data, archive.line, new.build_id, refresh_interval=1e-6)[0] == ["shop-dbgsym"]

    with closing(sqlite3.connect(data / "catalog.sqlite")) as catalog, catalog:
        assert catalog.execute("SELECT count(*) FROM changes").fetchone()[0] < 10
        catalog.execute("UPDATE repository_indexes SET content = x'00'")
    assert ask(data, archive.line, new.build_id) == (["shop-dbgsym"], None)

    archive.files.down = True
    offers, failure = ask(data, archive.line, new.build_id, refresh_interval=1e-6)
    assert offers == ["shop-dbgsym"] and "503" in failure
    archive.files.down = False
    assert ask(data, archive.line, UNKNOWN) == ([], None)

    offers, failure = ask(data, sources_line(archive.files.url, signing_key("other")), new.build_id)
    assert offers == [] and archive.files.url in failure
    archive.files.requests.clear()
    assert ask(data, archive.line, new.build_id) == (["shop-dbgsym"], None)
    assert archive.files.paths == []


def test_a_silent_repository_fails_in_time_and_spoils_no_other(archive, shops, tmp_path):
    with FileServer(archive.root) as silent:
        silent.stall_after = 0
        lines = (sources_line(silent.url, signing_key()), archive.line)
        found = ask(tmp_path, None, shops[0].build_id, repositories=lines, repository_timeout=1.5)
    assert found[0] == ["shop-dbgsym"] and silent.url in found[1] and "1.5" in found[1]


def test_an_index_is_not_used_once_it_has_expired(archive, shops, tmp_path, monkeypatch):
    data, now = tmp_path / "data", time.time()
    archive.publish(shops[0], fields={"Valid-Until": formatdate(now + 600, usegmt=True)})
    assert ask(data, archive.line, shops[0].build_id) == (["shop-dbgsym"], None)
    monkeypatch.setattr(time, "time", lambda: now + 700)
    offers, failure = ask(data, archive.line, shops[0].build_id)
    assert offers == [] and "expired" in failure


def test_a_server_shows_offers_and_follows_cron(archive, shops, tmp_path):
    data, (old, new) = tmp_path / "data", shops
    with serving(data, "--workers=1", "--repository", archive.line) as server:
        first = server.get(f"/buildid/{old.build_id}")  # it waits for the first index
        name = f"{archive.files.url} stable"
        offer = {"repository": name, "package": "shop-dbgsym", "version": "1.0-1"}
        offer |= {"architecture": ARCHITECTURE, "size": old.debug.stat().st_size}
        offer["build_ids"] = [old.build_id]
        assert (first.status, first.json()["offered"]) == (404, [offer])
        for query in (old.build_id, old.build_id[:6].upper(), "shop-d", "sho+dbgsym+1.0"):
            found = server.get(f"/search?q={query}").json()
            assert found == {"builds": [], "complete": True, "offered": [offer]}
        assert "offered" not in server.get("/search?q=shop+9.9").json()
        assert server.get(f"/buildid/{new.build_id}/debuginfo").status == 404
        assert archive.downloads() == []

        archive.publish(old, new)
        assert index(data, "--repository", archive.line)["repositories"][0]["packages"] == 4
        assert server.get(f"/buildid/{new.build_id}/debuginfo").body == new.debug_file.read_bytes()
        assert server.get(f"/buildid/{new.build_id}").json()["offered"][0]["version"] == "2:1.1-1"

        archive.files.down = True
        failed = symserver("index", "--data", data, "--repository", archive.line, status=1)
        assert failed.stderr.count("503") == 1
        for path in (f"/buildid/{UNKNOWN}", f"/buildid/{UNKNOWN}/debuginfo"):
            assert server.get(path).json()["error"]["retryable"]
        assert server.get(f"/buildid/{new.build_id}/debuginfo").status == 200
        assert "503" in server.get("/search?q=nothing").json()["repository_error"]
        [state] = server.get("/status").json()["repositories"]
        assert (state["name"], state["packages"], state["build_ids"]) == (name, 4, 2)
        assert "503" in state["error"]
        metric = f'symserver_repository_failing{{repository="{name}"}} 1\n'
        assert metric in server.get("/metrics").body.decode()
        shown = symserver("status", "--data", data).stdout
        assert f"{name} offers 4 packages with 2 build-ids" in shown and "503" in shown

        archive.files.down = False  # the server tries again by itself, long before the hour is up
        wait_until(lambda: server.get(f"/buildid/{UNKNOWN}/debuginfo").status == 404)


def test_prefetching_from_cron_and_by_a_server(archive, shops, tmp_path):
    data, flags = tmp_path / "data", ["--repository", archive.line, "--prefetch", "sh*p"]
    assert index(data, *flags)["packages_prefetched"] == 2
    archive.publish(*shops)
    with serving(data, "--workers=1", *flags) as server:
        wait_until(lambda: server.get("/status").json()["files"] == 4)
    assert len(archive.downloads()) == 4


def test_a_trace_fetches_only_the_release_that_it_names(archive, shops, tmp_path):
    old, new = shops
    archive.publish(old, new)
    offset = tools.address_of(new.program, "leaf")
    frame = f"#0  0x{0x55D0C1A4D000 + offset:016x} n/a (shop + {offset:#x})\n"
    flags = ["--data", tmp_path / "data", "--repository", archive.line]
    with serving(*flags[1:], "--workers=1") as server:

        def trace(text, **modules):
            return server.post("/trace", {"text": text, "modules": modules}, JSON)

        advice = trace(frame).body.decode()
        assert "shop=1.0-1" in advice and "--module shop=PACKAGE=VERSION" in advice
        refused = trace(frame, shop="shop")
        assert refused.status == 400 and b"shop=2:1.1-1" in refused.body
        assert archive.downloads() == []

        stated = trace(f"Module shop from deb shop-2:1.1-1.{ARCHITECTURE}\n{frame}")
        assert new.build_id in stated.body.decode() and b'"leaf"' in stated.body
        assert archive.downloads() == ["shop-dbgsym_1.1-1", "shop_1.1-1"]

        archive.files.down = True
        assert trace(frame, shop="1.0-1").status == 503
        archive.files.down = False
        both = symserver("trace", *flags[2:], "--server", server.url, status=2)
        assert "give it to the server" in both.stderr
    done = symserver("trace", *flags, "--module", "shop=shop=1.0-1", input=frame)
    assert " leaf " in done.stdout and old.build_id in done.stderr


def test_a_trace_says_why_a_function_has_no_line_after_a_failed_fetch(archive, shops, tmp_path):
    shop, data = shops[0], tmp_path / "data"
    subprocess.run(["strip", "--strip-debug", "-o", tmp_path / "shop", shop.program], check=True)
    index(data, tmp_path / "shop")
    for package in archive.root.rglob("*dbgsym*.deb"):
        package.unlink()
    offset = tools.address_of(shop.program, "leaf")
    frame = f"#0 {offset:#x}  (/srv/shop+{offset:#x}) (BuildId: {shop.build_id})\n"
    done = symserver("trace", "--data", data, "--repository", archive.line, input=frame)
    assert " in leaf (/srv/shop+" in done.stdout
    [reason] = [line for line in done.stderr.splitlines() if "/srv/shop: 1 incomplete: " in line]
    assert "shop-dbgsym" in reason


@pytest.mark.parametrize(
    "choice", ["libtill.so.3=5.0-1", "libtill3=5.0-1", "libtill.so.3=mall-5.0-1"]
)
def test_a_library_is_found_by_its_version_its_package_or_its_source(archive, tmp_path, choice):
    library = make_debs(tmp_path / "built", "libtill.so.3", "5.0-1", Source="mall")
    stripped = {"/usr/lib/libtill.so.3.1": library.stripped.read_bytes()}
    packages = [
        make_package(tmp_path, "libtill3", "5.0-1", stripped, Source="mall"),
        make_package(tmp_path, "mall-tools", "5.0-1", {"/usr/bin/x": b"x"}, Source="mall"),
        library.debug,
    ]
    publish(archive.root, packages, signing_key())
    frame = f"/usr/lib/libtill.so.3(+{tools.address_of(library.program, 'leaf') + 1:#x})[0x7f00]\n"
    flags = ["--data", tmp_path / "data", "--repository", archive.line, "--module", choice]
    assert "a.c:2" in symserver("trace", *flags, input=frame).stdout
    assert archive.downloads() == ["libtill.so.3-dbgsym_5.0-1", "libtill3_5.0-1"]


@pytest.mark.parametrize(
    ("stated", "package"),
    [
        ("6.1.0-18-amd64 #1  Debian 6.1.76-1", "linux-image-6.1.0-18-amd64-dbg=6.1.76-1"),
        (
            "5.15.0-91-generic #101~20.04.1-Ubuntu",
            "linux-image-unsigned-5.15.0-91-generic-dbgsym=5.15.0-91.101~20.04.1",
        ),
        ("3.10.0-1160.el7.x86_64 #1", "kernel-debuginfo=3.10.0-1160.el7.x86_64"),
        ("6.9.0-rc1+ #12", None),
    ],
)
def test_a_kernel_report_names_its_package(stated, package):
    assert kernel_package(f"[ 1.5] CPU: 0 PID: 1 Comm: sh Tainted: G   O  {stated}") == package
