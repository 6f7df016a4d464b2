"""doctor on a whole system: its packages, its image, its processes, and --fetch."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from symserver.cli.main import main
from symserver.client.chain import ChainedSymbolizer
from symserver.client.remote import RemoteSymbolizer
from symserver.doctor import inventory
from symserver.wire.inventory.fetching import FetchRequest, WantedBuild
from tests.cli.test_doctor import WAITER, codes, doctor, running  # noqa: F401 - a fixture
from tests.support import archives, tools
from tests.support.file_server import FileServer
from tests.support.product import serving, symserver
from tests.support.repositories_apt import make_debs, make_package, publish, sources_line

# ruff: noqa: F811 - the tests take the imported fixture as an argument


def dpkg(root, *arguments, tool="dpkg"):
    tools.write_files(root, {"var/lib/dpkg/info/.keep": ""})
    (root / "var/lib/dpkg/updates").mkdir(exist_ok=True)
    options = ["--force-not-root", "--force-architecture", "--log=/dev/null"] * (tool == "dpkg")
    tools.run(tool, f"--root={root}", *options, *arguments)


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """A root with three packages and a program of its own. The repository lists the id of shop's
    debug package, has till's without ids, and has nothing of mall."""
    top = tmp_path_factory.mktemp("system")
    shop, mall = make_debs(top / "shop"), make_debs(top / "mall", "mall")
    till = make_debs(top / "till", "till", suffix="dbg", list_ids=False)
    own = tools.build_program(top / "own")
    files = {"opt/own": own.read_bytes(), "etc/os-release": "ID=debian\nVERSION_CODENAME=trixie\n"}
    root = tools.write_files(top / "root", files)
    tools.shell(f"gcc -c a.c -o {root}/opt/a.o; ln -s own {root}/opt/link", top / "own")
    dpkg(root, "--install", shop.binary, till.binary, mall.binary)
    with FileServer(publish(top / "repository", [*shop.packages, till.debug])) as files:
        flags = ["--repository", sources_line(files.url)]
        yield SimpleNamespace(root=root, shop=shop, mall=mall, own=own, files=files, flags=flags)


def outlooks(report):
    return {os.path.basename(module["path"]): module["outlook"] for module in report["modules"]}


BEFORE = {"shop": "offered", "till": "unknown", "mall": "not_to_be_had", "own": "to_upload"}
AFTER = {"shop": "ready", "till": "ready", "mall": "not_to_be_had", "own": "ready"}


def take_uses(data):
    with contextlib.closing(sqlite3.connect(data / "catalog.sqlite")) as catalog, catalog:
        rows = catalog.execute("SELECT build_id FROM uses").fetchall()
        catalog.execute("DELETE FROM uses")
        return rows


def test_a_look_changes_nothing_and_fetch_closes_the_gaps(doctor, system, tmp_path):
    asking = [system.root, "--data", tmp_path / "data", *system.flags]
    system.files.requests.clear()
    report = doctor(*asking)
    assert outlooks(report) == BEFORE
    assert not [path for path in system.files.paths if path.endswith(".deb")]
    assert [(each["name"], each["version"], each["files"]) for each in report["packages"]] == [
        (name, "1.0-1", 1) for name in ("mall", "shop", "till")
    ]
    assert report["next_step"] == "Run the same command with --fetch."
    [guessed] = [module for module in report["modules"] if module.get("package") == "till"]
    assert "till-dbg 1.0-1" in guessed["hint"] and "may have it" in guessed["hint"]

    lines = doctor(*asking, "--fetch", as_json=False).splitlines()
    # The executables of mall and till are in no repository, and neither is /opt/own.
    assert lines[:5] == [
        "4 files and 3 packages, after fetching 2 builds and uploading 3 files.",
        "ready: 3 files",
        "  shop, till, /opt/own",
        "not to be had: 1 file",
        "  mall",
    ]
    assert "debian-debug trixie-debug main" in lines[5]

    assert (system.shop.build_id,) in take_uses(tmp_path / "data")
    report = doctor(*asking)
    assert outlooks(report) == AFTER
    assert [m["held"] for m in report["modules"] if m.get("package") == "mall"] == [["executable"]]
    assert take_uses(tmp_path / "data") == []


def test_each_failure_costs_only_its_own_part(doctor, system, tmp_path, monkeypatch):
    data = tmp_path / "data"
    token = symserver("token", "create", "host", "--scope", "upload", "--data", data).stdout
    with serving(data, "--workers=1", *system.flags) as server:
        asking = [system.root, "--server", server.url, "--fetch"]
        assert outlooks(doctor(*asking[:-1])) == BEFORE
        shutil.move(system.files.root / "pool", tmp_path)
        try:
            report = doctor(*asking, status=1)
        finally:
            shutil.move(tmp_path / "pool", system.files.root)
        assert outlooks(report) == BEFORE | {"shop": "unknown", "till": "unknown"}
        hints = {finding["code"]: finding["hint"] for finding in report["findings"]}
        assert system.files.url in hints["source_failed"]
        assert "could not upload 4 files" in hints["upload_failed"]
        assert "SYMSERVER_TOKEN" in hints["upload_failed"]
    with serving(data, "--workers=1", *system.flags) as server:
        report = doctor(system.root, "--server", server.url, "--fetch", status=1)
        assert (outlooks(report)["shop"], codes(report)) == ("ready", ["upload_failed"])
        monkeypatch.setenv("SYMSERVER_TOKEN", token)
        monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
        assert "may be public" in doctor(system.root, "--fetch", status=1, as_json=False)
        assert outlooks(doctor(system.root, "--server", server.url, "--fetch")) == AFTER
        served = server.get(f"/buildid/{system.mall.build_id}/executable").body
    assert served == system.mall.stripped.read_bytes()


@pytest.fixture(scope="module")
def upstream(system, tmp_path_factory):
    """A server that has mall's debug file."""
    data = tmp_path_factory.mktemp("upstream")
    symserver("index", "--data", data, system.mall.debug_file)
    with serving(data, "--workers=1") as server:
        yield server


@contextlib.contextmanager
def refusing_fetch(server, status, code, when=lambda body: True):
    """Stands before `server`, and refuses POST /fetch as an old or a busy server does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.path == "/fetch" and when(body):
                answer = status, json.dumps({"error": {"code": code, "message": code}}).encode()
            else:
                answer = server.request(self.command, self.path, body or None)[::2]
            self.send_response(answer[0])
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(answer[1])

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{front.server_port}"
        front.shutdown()


def test_a_build_that_an_upstream_has(doctor, system, upstream, tmp_path):
    path = system.mall.stripped
    with serving(tmp_path, "--workers=1", "--upstream", upstream.url) as server:
        [module] = doctor(path, "--server", server.url)["modules"]
        assert (module["status"], module["held"]) == ("offered", [])
        assert upstream.url in module["hint"]
        assert " -g" not in module["hint"]

        with refusing_fetch(server, 503, "overloaded", lambda body: b"dry_run" not in body) as url:
            report = doctor(path, "--server", url, "--fetch", status=1)
        assert report["modules"][0]["status"] == "offered"
        assert report["findings"][0]["hint"] == f"not everything was fetched: {url}: overloaded"

        with refusing_fetch(server, 403, "forbidden") as url:
            assert "scope read" in doctor(path, "--server", url)["modules"][0]["hint"]
        with refusing_fetch(server, 404, "not_found") as url:
            assert doctor(path, "--server", url)["next_step"].endswith("with --fetch.")
            [module] = doctor(path, "--server", url, "--fetch", status=1)["modules"]
        assert module["held"] == ["dwarf", "symbols"]


def test_a_chain_does_not_call_a_file_absent_while_a_server_is_down(system, upstream):
    request = FetchRequest([WantedBuild(system.mall.build_id)], dry_run=True)
    with refusing_fetch(upstream, 503, "overloaded") as url:
        servers = [RemoteSymbolizer(each, 30) for each in (url, upstream.url)]
        with ChainedSymbolizer(servers) as chain:
            [build] = chain.fetch_builds(request)
    assert (build.debuginfo.state, build.executable.state) == ("stored", "failed")


def test_an_image_has_its_own_packages(doctor, system, tmp_path):
    script = f"""
        umoci init --layout oci && umoci new --image oci:v1
        umoci insert --rootless --image oci:v1 {system.root} /
        umoci insert --rootless --image oci:v1 --whiteout /usr/bin/till
    """
    tools.shell(script, tmp_path)
    asking = [tmp_path / "oci", "--data", tmp_path / "data", *system.flags]
    report = doctor(*asking)
    assert [(m["path"], m.get("package"), m["outlook"]) for m in report["modules"]] == [
        ("/opt/own", None, "to_upload"),
        ("/usr/bin/mall", "mall", "not_to_be_had"),
        ("/usr/bin/shop", "shop", "offered"),
    ]
    assert report["modules"][0]["hint"].endswith(f" {tmp_path}/oci`.")
    assert outlooks(doctor(*asking, "--fetch")).items() < AFTER.items()


def owners(report):
    fields = ("package", "version", "architecture")
    return {module["path"]: tuple(map(module.get, fields)) for module in report["modules"]}


def test_owners_with_merged_usr_diversions_and_two_architectures(doctor, system, tmp_path):
    root, content = tmp_path / "root", system.own.read_bytes()
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    same = {"Multi-Arch": "same"}
    packages = [
        make_package(tmp_path, "libx", "1:2", {f"/lib/{a}/x": content}, Architecture=a, **same)
        for a in ("amd64", "i386")
    ]
    for name in ("plain", "wrapper"):
        files = {"/usr/bin/tool": content}
        packages.append(make_package(tmp_path, name, "3", files, Architecture="all"))
    dpkg(root, "--package=wrapper", "--no-rename", "--add", "/usr/bin/tool", tool="dpkg-divert")
    dpkg(root, "--install", *packages)
    assert owners(doctor(root)) == {
        "/usr/bin/tool": ("wrapper", "3", "all"),
        "/usr/bin/tool.distrib": ("plain", "3", "all"),
        "/usr/lib/amd64/x": ("libx", "1:2", "amd64"),
        "/usr/lib/i386/x": ("libx", "1:2", "i386"),
    }
    for listing in (root / "var/lib/dpkg/info").glob("*.list"):
        if listing.name != "libx:i386.list":
            os.utime(listing, (999, 999))
    assert list(owners(doctor(root, "--installed-since=1000"))) == ["/usr/lib/i386/x"]


def test_owners_in_a_distroless_image(doctor, system, tmp_path):
    files = {
        "var/lib/dpkg/status.d/shop": tools.run("dpkg-deb", "--field", system.shop.binary),
        "var/lib/dpkg/status.d/shop.md5sums": f"{'0' * 32}  usr/bin/shop\n",
        "usr/bin/shop": system.shop.stripped.read_bytes(),
    }
    assert owners(doctor(tools.write_files(tmp_path, files)))["/usr/bin/shop"][0] == "shop"


def test_owners_in_the_database_of_rpm(doctor, system, tmp_path):
    files = {"/usr/bin/shop": system.shop.stripped.read_bytes()}
    package = archives.make_rpm(tmp_path / "a.rpm", files, tags="Epoch: 2\n")
    root = tmp_path / "root"
    rpm = ["unshare", "-r", "rpm", f"--root={root}", "--dbpath=/var/lib/rpm"]
    tools.run(*rpm, "--install", "--nodeps", package)
    expected = tuple(tools.run(*rpm, "-qa", "--qf=%{NAME} %{EVR} %{ARCH}").split())
    report = doctor(root, "--installed-since=0")
    assert owners(report) == {"/usr/bin/shop": expected}
    assert "`dnf debuginfo-install {}-{}.{}`".format(*expected) in report["modules"][0]["hint"]
    assert doctor(root, f"--installed-since={int(time.time()) + 5}")["modules"] == []

    (root / "var/lib/rpm/rpmdb.sqlite").write_bytes(b"rubbish" * 1000)
    (root / "var/lib/rpm/rpmdb.sqlite-wal").unlink(missing_ok=True)
    report = doctor(root)
    assert owners(report) == {"/usr/bin/shop": (None, None, None)}
    assert "rpmdb.sqlite: file is not a database" in report["findings"][0]["hint"]


def test_running_lists_each_file_once_and_counts_the_unreadable(doctor, tmp_path, monkeypatch):
    old = tools.build_program(tmp_path / "old", "gcc -static -s", WAITER)
    new = tools.build_program(tmp_path / "new", "gcc -static -s -O1", WAITER)
    path, ids = shutil.copy(old, tmp_path / "daemon"), list(map(tools.build_id, (old, new)))
    with running(path) as first, running(path) as second:
        os.replace(new, path)
        with running(path) as third, running(old) as hidden:
            pids = [first.pid, second.pid, third.pid, hidden.pid]
            assert set(pids) < set(inventory.other_process_ids())
            monkeypatch.setattr(inventory, "other_process_ids", lambda: [*pids, 1 << 30])
            report = doctor("--running", "--fetch", "--data", tmp_path / "data")
            # From a user namespace of its own, it may not read any process outside.
            command = ["unshare", "-U", sys.executable, "-m", "symserver", "doctor", "--running"]
            unprivileged = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [(m["build_id"], m.get("on_disk"), m["held"]) for m in report["modules"]] == [
        (ids[0], "replaced", ["executable"]),
        (ids[1], None, ["executable"]),
        (ids[0], None, ["executable"]),
    ]
    assert report["processes"] == {"read": 4, "unreadable": 0}
    assert report["fetched"]["files_uploaded"] == 2
    assert "processes could not be read" in unprivileged.stdout


def test_a_process_is_summed_up_only_for_a_person(capsys, monkeypatch):
    def printed(*flags):
        assert main(["doctor", "--pid", str(process.pid), *flags]) == 0
        return capsys.readouterr().out

    with running("sh", "-c", "echo; read _") as process:
        piped, summary = printed(), printed("--summary")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert printed() == summary
        assert printed("--details").startswith(piped[: piped.index("\n  to do")])
    assert ("build-id" in piped, "next step" in piped) == (True, False)
    assert ("build-id" in summary, "next step" in summary) == (False, True)
    assert "libc6" in summary


def test_one_bad_path_does_not_hide_the_others(doctor, system, tmp_path):
    tools.write_files(tmp_path, {"cut/prog": system.own.read_bytes()[:40], "cut/text": "text"})
    report = doctor("absent", tmp_path / "cut", system.own, status=1)
    assert [module["status"] for module in report["modules"]] == ["unreadable", "unknown"]
    assert report["findings"][0]["hint"] == "absent: No such file or directory"
