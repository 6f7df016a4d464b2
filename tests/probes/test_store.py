"""Candidates in a store: how they are listed and checked, here and through a server."""

import contextlib
import hashlib
import http.server
import json
import os
import threading
from types import SimpleNamespace

import pytest

from indexer.tables.probes.model import Finding, Probe
from symserver.client.chain import ChainedSymbolizer
from symserver.client.remote import RemoteSymbolizer
from symserver.wire.crashes.probes import MOST_PROBES, BiasRequest, CheckRequest
from tests.arch.test_calls import disassemble
from tests.probes.programs import build_and_run
from tests.support import product, tools
from tests.support.archives import make_deb

# For builds of which only the debug file is stored: whether an unlisted call counts against them.
_DEBUG_ONLY = {
    ("x86_64", "gcc"): True,
    ("x86_64", "gcc -gdwarf-4"): True,
    ("x86_64", "gcc -gsplit-dwarf"): True,
    ("i386", "gcc -m32"): False,
    ("x86_64", "clang-19"): False,
    ("aarch64", None): False,
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    tree, data = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("data")
    new, old, damaged = (
        build_and_run(tmp_path_factory.mktemp("p"), "x86_64", nops) for nops in (0, 7, 9)
    )
    make_deb(tree / "a.deb", {"usr/bin/till": old.path.read_bytes()}, Package="shop", Version="1.0")
    files = {f"copy{n}/till": new.path.read_bytes() for n in range(1100)}
    files |= {"snd-hda_x-y.ko": new.path.read_bytes(), "damaged": damaged.path.read_bytes()}
    debug_only = {}
    for n, (processor, compiler) in enumerate(_DEBUG_ONLY):
        program = build_and_run(tmp_path_factory.mktemp("p"), processor, 10 + n, compiler)
        tools.run("llvm-objcopy-19", "--only-keep-debug", program.path, tree / f"{n}.debug")
        files |= {f"{n}.dwo": dwo.read_bytes() for dwo in program.path.parent.glob("*.dwo")}
        debug_only[processor, compiler] = program
    for major in (1, 2):
        compiler = f"gcc -fPIC -shared -Wl,-soname,libtill.so.{major}"
        library = tools.build_program(tmp_path_factory.mktemp("p"), compiler)
        files[f"libtill-{major}.9.so"] = library.read_bytes()
    tools.write_files(tree, files)
    for copy in tree.glob("copy*/till"):
        os.utime(copy, (4_000_000_000, 4_000_000_000))
    product.index(data, tree)
    digest = hashlib.sha256(files["damaged"]).hexdigest()
    [blob] = data.rglob(f"*{digest[8:]}*")
    blob.chmod(0o600)
    blob.write_bytes(blob.read_bytes()[:-40])
    with (
        product.serving(data) as server,
        contextlib.closing(RemoteSymbolizer(server.url, 60)) as client,
    ):
        yield SimpleNamespace(
            server=server, client=client, new=new, old=old, damaged=damaged, debug_only=debug_only
        )


def returns_of(program):
    return [Probe(address, is_return=True) for address in program.returns]


def test_builds_are_listed_newest_first_however_many_copies_there_are(stored):
    new, old = stored.client.builds_named("/usr/bin/till")
    assert (new.build_id, new.mtime, new.exact) == (stored.new.build_id, 4_000_000_000, False)
    assert (old.build_id, old.exact, old.has_executable) == (stored.old.build_id, True, True)
    assert (old.package, old.version, new.package) == ("shop", "1.0", None)
    assert [each.has_executable for each in stored.client.builds_named("0")] == [False]


@pytest.mark.parametrize(
    ("asked", "files"),
    [
        ("snd_hda_x_y", ["snd-hda_x-y.ko"]),
        ("snd_hda_x_y.ko", ["snd-hda_x-y.ko"]),
        ("snd_hda", []),
        ("/lib/libtill.so.2", ["libtill-2.9.so"]),
        ("libtill.so.3", []),
    ],
)
def test_other_names_of_a_file(stored, asked, files):
    assert [os.path.basename(each.file) for each in stored.client.builds_named(asked)] == files


def test_each_candidate_has_its_own_outcome(stored):
    ids = [stored.old.build_id, stored.damaged.build_id, "ab" * 20, stored.new.build_id]
    old, damaged, absent, new = stored.client.check_builds(
        CheckRequest(ids, returns_of(stored.new))
    )
    assert (new.findings, new.hint) == ([Finding(in_code=True, follows_call=True)] * 5, None)
    assert sum(each.is_misfit for each in old.findings) >= 3
    assert damaged.findings == absent.findings == [Finding()] * 5
    assert "damaged" in damaged.hint and "not stored" in absent.hint


@pytest.mark.parametrize("built", _DEBUG_ONLY, ids=str)
def test_call_sites_stand_in_for_the_executable(stored, built):
    program = stored.debug_only[built]
    start, code, calls = disassemble(program.path)
    addresses = range(start + 1, start + len(code) + 1)
    probes = [Probe(address, is_return=True) for address in addresses]
    [found] = stored.client.check_builds(CheckRequest([program.build_id], probes))
    said = {at: each.follows_call for at, each in zip(addresses, found.findings, strict=True)}
    assert {at for at in said if said[at]} <= set(calls)
    assert False not in [said[at] for at in calls]
    assert said[program.returns[1]] is True
    assert said[program.returns[1] - 1] is (False if _DEBUG_ONLY[built] else None)


def test_a_failed_report_spares_only_its_own_probes(stored):
    probes = [*returns_of(stored.new), Probe(0, symbol="leaf")]
    for reports, has_symbol in (([], None), ([[0, 1, 2, 3, 4, 5], [5]], True)):
        request = CheckRequest([stored.old.build_id], probes, reports)
        assert stored.client.check_builds(request)[0].findings[5].has_symbol is has_symbol


def test_a_large_check_is_split_and_odd_names_are_sent(stored):
    odd = [Probe(0, symbol="\udcff"), Probe(0, symbol="x" * 5000)]
    probes = odd + [Probe(0, "runtime")] * MOST_PROBES + returns_of(stored.new)
    ids = [f"{n:040x}" for n in range(101)] + [stored.new.build_id]
    found = stored.client.check_builds(CheckRequest(ids, probes))
    assert [len(each.findings) for each in found] == [len(probes)] * len(ids)
    assert [each.follows_call for each in found[-1].findings[-6:]] == [None, *[True] * 5]


@pytest.mark.parametrize(
    ("route", "body", "status", "field"),
    [
        ("check", {"build_ids": ["x"], "probes": []}, 400, "build_ids[0]"),
        ("check", {"build_ids": [], "probes": [{"offset": 1}], "reports": [[1]]}, 400, "reports"),
        ("check", {"build_ids": ["ab"] * 1001, "probes": []}, 413, "build_ids"),
        ("biases", {"build_ids": ["ab"], "addresses": [-1]}, 400, "addresses"),
        ("biases", {"build_ids": ["ab"], "addresses": [1] * 257}, 413, "addresses"),
    ],
)
def test_bad_requests_name_the_field(stored, route, body, status, field):
    answer = stored.server.post(f"/builds/{route}", body)
    assert answer.status == status and answer.json()["error"]["message"].startswith(field)


def test_biases_need_the_executable(stored):
    [found] = stored.client.find_biases(BiasRequest([stored.new.build_id], stored.new.run_time))
    assert (found.biases[0].bias, found.hint) == (stored.new.bias, None)
    program = stored.debug_only["x86_64", "gcc"]
    [found] = stored.client.find_biases(BiasRequest([program.build_id], program.run_time))
    assert not found.biases and "debug file" in found.hint


class _FirstRelease(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        is_known = self.path == "/symbolize"
        refusal = {"error": {"code": "not_found", "message": "no such route"}}
        self.send_response(200 if is_known else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"modules": []} if is_known else refusal).encode())


def test_an_older_server_checks_nothing_and_the_next_is_asked(stored):
    check = CheckRequest([stored.new.build_id], returns_of(stored.new))
    search = BiasRequest([stored.new.build_id], stored.new.run_time)
    with http.server.HTTPServer(("127.0.0.1", 0), _FirstRelease) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        older = RemoteSymbolizer(f"http://127.0.0.1:{server.server_port}", 60)
        [found] = older.check_builds(check)
        assert found.findings == [Finding()] * 5 and "release" in found.hint
        assert "release" in older.find_biases(search)[0].hint
        chain = ChainedSymbolizer([older, stored.client])
        assert chain.check_builds(check) == stored.client.check_builds(check)
        assert chain.find_biases(search)[0].biases[0].bias == stored.new.bias
        server.shutdown()
