"""The routes, the client call and the command."""

import gzip

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

import symserver
from tests.support import product
from tests.support.tools import address_of, build_id, build_program, symbols
from tests.symbolize.answers import llvm_chains

ABSENT = "ab" * 20
BIAS = 0x7F0000000000


@pytest.fixture(scope="module")
def program(bench, tmp_path_factory):
    path = build_program(tmp_path_factory.mktemp("program"), "gcc -O2 -g -no-pie")
    bench.add(path)
    return path


@pytest.fixture(scope="module")
def units(program):
    return f"/buildid/{build_id(program)}/units"


@pytest.fixture(scope="module")
def leaf_slice(bench, program, units):
    answer = bench.server.get(f"{units}?address={address_of(program, 'leaf'):#x}")
    assert answer.status == 200
    assert b"twice" in answer.body
    return answer.body


def test_every_kind_of_address_gives_the_same_slice(bench, program, units, leaf_slice):
    leaf, size = symbols(program)["leaf"]
    with program.open("rb") as file:
        [offset] = ELFFile(file).address_offsets(leaf)
    runtime = {"kind": "runtime", "addresses": [BIAS + leaf]}
    for module in (
        {"build_id": build_id(program).upper(), "addresses": [hex(leaf)]},
        {"addresses": [{"symbol": "leaf", "offset": 1}]},
        {"addresses": [leaf + size], "return_addresses": True},
        {"addresses": [offset], "kind": "file_offset"},
        {"addresses": [leaf - 0x400000], "kind": "image_offset"},
        runtime | {"load_bias": BIAS},
        runtime | {"mapping": {"start": BIAS + leaf - offset, "offset": 0}},
        runtime | {"anchor": {"symbol": "leaf", "address": BIAS + leaf}},
    ):
        assert bench.server.post(units, module).body == leaf_slice, module
    query = f"?address={BIAS + leaf + size:#x}&kind=runtime&load_bias={BIAS:#x}"
    assert bench.server.get(f"{units}{query}&return_addresses=true").body == leaf_slice
    assert bench.server.get(units + query).body != leaf_slice


@pytest.mark.parametrize("route", ["units?address=0x401000", "gsym"])
def test_codings_and_conditions(bench, program, route):
    path = f"/buildid/{build_id(program)}/{route}"
    plain = bench.server.get(path)
    etag = f'"{bench.symbolize(build_id(program), [])["revision"]}"'
    assert (plain.headers["ETag"], plain.headers["Vary"]) == (etag, "Accept-Encoding")
    for coding, decompress in (("zstd", zstandard.decompress), ("gzip", gzip.decompress)):
        answer = bench.server.get(path, {"Accept-Encoding": f"br, {coding}"})
        assert (answer.headers["Content-Encoding"], decompress(answer.body)) == (coding, plain.body)
    assert bench.server.get(path, {"If-None-Match": etag}).status == 304
    assert bench.server.get(path, {"If-None-Match": '"older"'}).body == plain.body
    assert bench.server.get(path, {"If-Match": '"older"'}).status == 412
    head = bench.server.request("HEAD", path)
    assert int(head.headers["Content-Length"]) == len(plain.body)
    missing = bench.server.get(f"/buildid/{ABSENT}/{route}")
    assert (missing.status, missing.json()["error"]["code"]) == (404, "missing")


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("units", None, "address"),
        ("units?address=16", None, "'16'"),
        ("units?address=0x1&variables=true", None, "variables"),
        ("units?kind=file_offset", b'{"addresses": [1]}', "kind"),
        ("units", b"[]", "object"),
        ("units", b'{"addresses": []}', "addresses"),
        ("units", b'{"addresses": [18446744073709551616]}', "addresses[0]"),
        ("units", b'{"addresses": [1], "return_adresses": true}', "return_adresses"),
        ("units", b'{"addresses": [1], "build_id": "abcd"}', "build_id"),
        ("gsym?demangle=perhaps", None, "demangle"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(bench, program, route, body, named):
    path = f"/buildid/{build_id(program)}/{route}"
    answer = bench.server.request("POST" if body else "GET", path, body)
    assert answer.status == 400
    assert named in answer.json()["error"]["message"]


def test_the_client_call(bench, program, leaf_slice):
    def fetch(wanted, *addresses):
        return symserver.fetch_slice(bench.server.url, symserver.Module(wanted, addresses))

    revision = bench.symbolize(build_id(program), [])["revision"]
    leaf = symserver.Address(symbol="leaf")
    assert fetch(build_id(program), leaf) == symserver.Slice(leaf_slice, revision)
    partial = fetch(build_id(program), leaf, symserver.Address(symbol="größe"))
    assert partial.reasons == ("no_symbol",)
    assert "größe" in partial.hint
    with pytest.raises(symserver.RequestError) as raised:
        fetch(ABSENT, 1)
    assert raised.value.code == "missing"


def test_the_command(bench, program, leaf_slice, tmp_path):
    leaf = address_of(program, "leaf")
    command = ("slice", "-e", program, "-o", tmp_path / "out")
    assert product.symserver(*command, "--server", bench.server.url, f"{leaf:x}").stderr == ""
    assert (tmp_path / "out").read_bytes() == leaf_slice
    (tmp_path / "out").unlink()
    done = product.symserver(*command, "--data", bench.data, input=f"{leaf:#x}\n0x1\n")
    assert "incomplete: outside_code" in done.stderr
    assert llvm_chains(tmp_path / "out", [leaf]) == llvm_chains(program, [leaf])


def test_a_command_that_fails_writes_nothing(bench, program, tmp_path):
    command = ("slice", "--server", bench.server.url, "0x1")
    done = product.symserver(*command, "--build-id", ABSENT, "-o", tmp_path / "out", status=1)
    assert ABSENT in done.stderr
    assert not (tmp_path / "out").exists()
    assert "overwrite" in product.symserver(*command, "-e", program, "-o", program, status=2).stderr
