"""Every way to ask gives the results that the full JSON form has, though none travels as that."""

import contextlib
import json

import msgspec
import pytest

import symserver
from symserver import Address, Module
from symserver.client import remote
from symserver.client.answers import read_modules
from symserver.client.in_worker import ParentSymbolizer
from symserver.settings import Settings
from symserver.symbolize import questions
from symserver.symbolize.service import open_service
from symserver.wire.response import DETAILED_COMPACT
from tests.support.tools import build_id, build_program, run, symbols

SOURCES = {
    "main.cc": """
        #include <map>
        #include <string>
        int main(int count, char **words) {
            std::map<std::string, int> seen;
            for (int i = 0; i < count; i++) seen[words[i]] += i;
            return seen.size();
        }""",
    **{
        f"{name}{number}.cc": f'extern "C" {{ static int {name}() {{ return {number}; }} }}\n'
        f"int (*keep_{name}{number})() = {name};\n"
        for name, count in (("twin", 2), ("many", 9))
        for number in range(count)
    },
}
OPTIONS = [{}, {"demangle": False}, {"variables": True, "source_lines": 1}]


@pytest.fixture(scope="module")
def program(bench, tmp_path_factory):
    built = build_program(tmp_path_factory.mktemp("program"), "g++ -O2 -g", SOURCES)
    bench.add(built.parent)
    return built


def modules_for(program, options):
    """Plain requests have enough addresses to be written in several chunks."""
    end = max(start + size for start, size in symbols(program).values())
    addresses = range(end, 0, -17) if options else range(max(end, 17_000), 0, -2)
    named = [Address(symbol=name, offset=1) for name in ("main", "twin", "absent", "many", "twin")]
    return [
        Module(build_id(program), [*named, *addresses, "0xFFFFFFFFFFFFFFFF"]),
        Module(build_id(program), [*addresses[::19], *named], return_addresses=True),
        Module(build_id(program), []),
        Module("ab" * 20, [1, *named]),
    ]


def symbolize_in_worker(modules, options):
    return ParentSymbolizer().symbolize(modules, **options)


@pytest.fixture(params=["local", "remote", "worker", "older server"])
def ask(request, bench, workers, monkeypatch):
    runner, pool = workers

    async def through_worker(modules, options):
        async with open_service(Settings(str(bench.data)), create=False) as service:
            return await pool.run(
                *(symbolize_in_worker, modules, options),
                timeout=120,
                on_question=lambda call: getattr(questions, call[0])(service, call[1]),
            )

    if request.param == "worker":
        yield lambda modules, **options: runner.run(through_worker(modules, options))
        return
    if request.param == "older server":  # which takes no notice of the header
        monkeypatch.setattr(remote, "_ACCEPT", {})
    is_local = request.param == "local"
    opened = symserver.open_store(bench.data) if is_local else symserver.connect(bench.server.url)
    with contextlib.closing(opened):
        yield opened.symbolize


def comparable(module):
    results = [result.copy() for result in module["results"]]
    for result in results:
        result.pop("symbol_addresses", None)
    return module | {"stats": None, "results": results}


@pytest.mark.parametrize("options", OPTIONS, ids=["plain", "mangled", "extras"])
def test_results_are_those_of_the_full_form(bench, program, ask, options):
    modules = modules_for(program, options)
    full = bench.server.post("/symbolize", {"modules": msgspec.to_builtins(modules), **options})
    expected = full.json()["modules"]
    ours = json.loads(msgspec.json.encode(ask(modules, **options)))
    for our_module, module in zip(ours, expected, strict=True):
        assert comparable(our_module) == comparable(module)
    frames = [frame for result in expected[0]["results"] for frame in result["frames"]]
    fields = {name for frame in frames for name in frame}
    assert ("linkage_name" in fields) == options.get("demangle", True)
    assert ({"source", "variables", "variables_reason"} <= fields) == ("variables" in options)
    assert any(frame["inlined"] for frame in frames)


def test_an_ambiguous_symbol_has_all_its_addresses(program, ask, request):
    listed = [line.split() for line in run("llvm-nm-19", "-n", program).splitlines()]
    names = ["twin", "many", "main", "twin"]
    expected = [tuple(hex(int(row[0], 16)) for row in listed if row[-1] == n) for n in names]
    assert list(map(len, expected)) == [2, 9, 1, 2]
    expected[2] = ()
    if "older server" in request.node.name:  # its hint lists only eight, and a part would mislead
        expected[1] = ()
    [module] = ask([Module(build_id(program), [Address(symbol=name) for name in names])])
    assert [result.symbol_addresses for result in module.results] == expected


@pytest.mark.parametrize(
    "damage",
    [{"details": None}, {"results": [99]}, {"results": []}, {"frames": [[0, 0, 1, 1, 0]]}],
    ids=["no details", "no such frame", "too few results", "its own caller"],
)
def test_columns_that_do_not_agree_are_an_error(bench, program, damage):
    asked = {"modules": [{"build_id": build_id(program), "addresses": [{"symbol": "_start"}]}]}
    answer = bench.server.post("/symbolize", asked, {"Accept": DETAILED_COMPACT})
    [sound] = read_modules(answer.headers["Content-Type"], answer.body)
    assert [frame.function for frame in sound.results[0].frames] == ["_start"]
    body = json.dumps({"modules": [answer.json()["modules"][0] | damage]}).encode()
    with pytest.raises(symserver.ServerError, match="not one of symserver's"):
        read_modules(DETAILED_COMPACT, body)
