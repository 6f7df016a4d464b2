"""The routes and the Python interface: forms, statuses and refusals."""

import gzip
import json
import sys

import pytest

import symserver
from tests.support.product import serving
from tests.support.tools import address_of, build_id, build_program, run, split_program
from tests.symbolize.answers import LEAF, chain, code_addresses, expand

ABSENT = "ab" * 20


@pytest.fixture(scope="module")
def program(bench, tmp_path_factory):
    built = build_program(tmp_path_factory.mktemp("program"))
    bench.add(built)
    return built


@pytest.fixture(scope="module")
def modules(program):
    addresses = [*code_addresses(program, "leaf", "main", "_start"), 16, 2**64 - 1]
    return [
        {"build_id": ABSENT, "addresses": ["0xA", 11]},
        {"build_id": build_id(program).upper(), "addresses": addresses},
        {"build_id": build_id(program), "addresses": []},
    ]


def test_a_missing_module_fails_only_itself(bench, program, modules):
    missing, found, empty = bench.server.post("/symbolize", {"modules": modules}).json()["modules"]
    assert (missing["build_id"], missing["status"]) == (ABSENT, "missing")
    assert [(r["address"], r["frames"], r["reasons"]) for r in missing["results"]] == [
        ("0xa", [], ["module_unavailable"]),
        ("0xb", [], ["module_unavailable"]),
    ]
    assert (found["build_id"], found["status"]) == (build_id(program), "found")
    assert [r["address"] for r in found["results"]] == list(map(hex, modules[1]["addresses"]))
    assert chain(found["results"][0]) == LEAF
    start = found["results"][-3]
    assert (chain(start), start["reasons"]) == ([("_start", None, None)], ["no_line_info"])
    assert empty["results"] == []


def test_compact_says_what_full_says(bench, modules):
    full = bench.server.post("/symbolize", {"modules": modules}).json()["modules"]
    compact = bench.server.post("/symbolize", {"modules": modules, "format": "compact"}).json()
    for long, short in zip(full, compact["modules"], strict=True):
        results = long["results"]
        assert expand(short) == [
            [
                [f.get("function"), f.get("file"), f.get("line", 0), f.get("column", 0)]
                for f in r["frames"]
            ]
            for r in results
        ]
        assert short["reasons"] == {
            str(i): r["reasons"] for i, r in enumerate(results) if "reasons" in r
        }
        assert short["status"] == long["status"]
        assert len(set(short["strings"])) == len(short["strings"])
        assert len(set(map(tuple, short["frames"]))) == len(short["frames"])


def test_the_stream_says_what_full_says(bench, modules):
    full = bench.server.post("/symbolize", {"modules": modules}).json()["modules"]
    answer = bench.server.post(
        "/symbolize", {"modules": modules}, {"Accept": "application/x-ndjson"}
    )
    assert answer.headers["Content-Type"] == "application/x-ndjson"
    *lines, last = map(json.loads, answer.body.splitlines())
    assert last == {"type": "done"}
    results, statuses = [{}, {}, {}], {}
    for line in lines:
        position = line.pop("module")
        assert position not in statuses, "a module's line comes after its results"
        if line.pop("type") == "module":
            statuses[position] = line["status"]
        else:
            results[position][line.pop("index")] = line
    assert results == [dict(enumerate(module["results"])) for module in full]
    assert statuses == {0: "missing", 1: "found", 2: "found"}


def test_get_answers_one_module_with_its_revision_as_etag(bench, program):
    leaf = address_of(program, "leaf")
    path = f"/buildid/{build_id(program)}/symbolize?address={leaf:#x}&address=0x10"
    answer = bench.server.get(path)
    module = answer.json()
    assert [chain(result) for result in module["results"]] == [LEAF, []]
    assert answer.headers["ETag"] == f'"{module["revision"]}"'
    assert bench.server.get(path, {"If-None-Match": answer.headers["ETag"]}).status == 304
    assert bench.server.get(path + "&format=compact").json()["results"][1] == -1
    for query in ("address=16", "", "address=0x1&adress=0x2"):
        assert bench.server.get(f"/buildid/{ABSENT}/symbolize?{query}").status == 400


def test_without_dwarf_the_symbol_table_answers_and_dwarf_may_come_later(bench, tmp_path):
    built = build_program(tmp_path, "gcc -O2 -g -no-pie")
    stripped, debug = split_program(built)
    run("objcopy", "--strip-debug", built, tmp_path / "symtab")
    stages = [
        (stripped, [], ["no_symbol", "no_line_info"]),
        (tmp_path / "symtab", [("leaf", None, None)], ["no_line_info"]),
        (debug, LEAF, None),
    ]
    for file, frames, reasons in stages:
        bench.add(file)
        [result] = bench.symbolize(build_id(built), [address_of(built, "leaf")])["results"]
        assert (chain(result), result.get("reasons")) == (frames, reasons)
        assert ("hint" in result) == bool(reasons)


@pytest.mark.parametrize(
    ("module", "named"),
    [
        ({"addresses": [1, "16"]}, "modules[0].addresses[1]"),
        ({"addresses": [-1]}, "addresses[0]"),
        ({"addresses": [2**64]}, "addresses[0]"),
        ({"addresses": ["0x1" + "0" * 16]}, "addresses[0]"),
        ({"addresses": ["0x"]}, "addresses[0]"),
        ({"addresses": ["0x1_0"]}, "addresses[0]"),
        ({"addresses": [1.5]}, "addresses[0]"),
        ({"addresses": [True]}, "addresses[0]"),
        ({"addresses": [{}]}, "addresses[0]"),
        ({"addresses": [{"address": 1, "symbol": "f"}]}, "addresses[0]"),
        ({"addresses": [{"symbol": "f", "offset": "1c"}]}, "addresses[0].offset"),
        ({"addresses": [{"symbol": "f", "offset": ""}]}, "addresses[0].offset"),
        ({"build_id": "xyz"}, "modules[0].build_id"),
        ({"kind": "physical"}, "kind"),
        ({"kind": "runtime"}, "load_bias"),
        ({"kind": "runtime", "load_bias": 0, "sections": {}}, "exactly one"),
        ({"kind": "runtime", "mapping": {"start": "7f", "offset": 0}}, "mapping.start"),
        ({"load_bias": 4096}, "load_bias"),
        ({"return_adresses": True}, "return_adresses"),
    ],
)
def test_a_malformed_request_names_the_field(bench, module, named):
    body = {"modules": [{"build_id": ABSENT, "addresses": [1]} | module]}
    answer = bench.server.post("/symbolize", body)
    assert answer.status == 400
    assert answer.json()["error"]["code"] == "invalid_request"
    assert named in answer.json()["error"]["message"]


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b'{"modules":' + b"[" * 100_000])
def test_a_body_that_is_no_request(bench, body):
    answer = bench.server.request("POST", "/symbolize", body)
    assert (answer.status, answer.json()["error"]["code"]) == (400, "invalid_request")


def test_limits_are_named(tmp_path):
    limits = {"SYMSERVER_MAX_ADDRESSES": 3, "SYMSERVER_MAX_REQUEST_SIZE": 1000}
    with serving(tmp_path, env=limits) as server:
        many = server.post("/symbolize", {"modules": [{"build_id": ABSENT, "addresses": [1] * 4}]})
        large = server.request("POST", "/symbolize", b" " * 1001)
        packed = gzip.compress(b" " * 100_000)
        inflated = server.request("POST", "/symbolize", packed, {"Content-Encoding": "gzip"})
    for answer, limit in ((many, "addresses"), (large, "request_size"), (inflated, "request_size")):
        assert answer.status == 413
        assert f"max_{limit}" in answer.json()["error"]["message"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_python_interface(bench, program, is_remote):
    opened = symserver.connect(bench.server.url) if is_remote else symserver.open_store(bench.data)
    with opened as symbolizer:
        asked = [address_of(program, "leaf"), symserver.Address(symbol="main"), 16]
        found, missing = symbolizer.symbolize(
            [symserver.Module(build_id(program), asked), symserver.Module(ABSENT, [1])]
        )
        leaf, main, outside = found.results
        assert [(f.function, f.line, f.inlined) for f in leaf.frames] == [
            ("twice", 1, True),
            ("leaf", 2, False),
        ]
        assert (main.symbol.name, outside.reasons) == ("main", ["outside_code"])
        assert missing.status == "missing"
        with pytest.raises(symserver.RequestError, match=r"addresses\[0\]"):
            symbolizer.symbolize([symserver.Module(ABSENT, ["16"])])


def test_a_script_that_forgets_to_close_still_ends(bench, program):
    script = (
        f"import symserver; s = symserver.open_store({str(bench.data)!r})\n"
        f"m = symserver.Module({build_id(program)!r}, [{address_of(program, 'leaf')}])\n"
        "print(s.symbolize([m])[0].results[0].frames[0].function)"
    )
    assert run(sys.executable, "-c", script) == "twice\n"


def test_errors_of_the_python_interface(tmp_path):
    with pytest.raises(symserver.Error, match="no store"):
        symserver.open_store(tmp_path / "typo")
    with serving(tmp_path / "data") as server:
        pass
    with pytest.raises(symserver.ServerError, match="refused"):
        symserver.connect(server.url).symbolize([])
