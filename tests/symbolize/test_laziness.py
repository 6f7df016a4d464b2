"""A lookup pays for the units it asks about, and a prepared table gives the same answers."""

import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import symserver
from tests.support.product import index, serving, wait_until
from tests.support.tools import build_id, build_program, run, symbols
from tests.symbolize.answers import chain, code_addresses

UNITS = 24
FORMATS = ("full", "compact")
LAZY = {"SYMSERVER_PREPARE_AFTER": 0}


def unit_source(number):
    # Types make the bulk of real DWARF too.
    fields = "".join(f"int field_{n};" for n in range(12000))
    return (
        f'#include "h.h"\nstruct big {{ {fields} }} *keep{number};\n'
        f"int f{number}(int x) {{ return twice(x) + {number}; }}\n"
    )


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    sources = {f"u{number}.c": unit_source(number) for number in range(UNITS)}
    sources["h.h"] = "static inline int twice(int x) { extern volatile int v; return v * x; }\n"
    sources["m.c"] = "volatile int v; int main(void) { return 0; }\n"
    return build_program(tmp_path_factory.mktemp("large"), sources=sources)


@pytest.fixture(scope="module")
def addresses(program):
    return code_addresses(program, *(f"f{number}" for number in range(UNITS)))


def expected(number):
    return [("twice", "h.h", 1), (f"f{number}", f"u{number}.c", 3)]


def test_one_address_costs_one_unit_once(program, tmp_path):
    index(tmp_path, program)
    table, build = symbols(program), build_id(program)
    with serving(tmp_path, env=LAZY) as server:
        first = server.symbolize(build, [table["f7"][0]])
        again = server.symbolize(build, [table["f7"][0] + 1])
    assert chain(first["results"][0]) == expected(7)
    assert first["stats"]["units_total"] == UNITS + 1
    assert first["stats"]["units_decoded"] == 1
    assert 0 < first["stats"]["bytes_read"] < program.stat().st_size / 2
    assert (again["stats"]["units_decoded"], again["stats"]["bytes_read"]) == (0, 0)


def test_a_program_that_opens_the_store_finds_the_units_that_earlier_ones_decoded(
    program, tmp_path
):
    index(tmp_path, program)
    table, build = symbols(program), build_id(program)

    def units_decoded(*numbers):
        asked = symserver.Module(build, [table[f"f{number}"][0] for number in numbers])
        with symserver.open_store(tmp_path) as store:
            [module] = store.symbolize([asked])
        found = [[(f.function, f.line) for f in result.frames] for result in module.results]
        assert found == [[("twice", 1), (f"f{number}", 3)] for number in numbers]
        return module.stats.units_decoded

    assert units_decoded(1, 2, 3) == 3
    assert units_decoded(3, 4) == 1
    assert units_decoded(4, 1) == 0
    kept = [path for path in tmp_path.glob("cache/*/*-kept-*") if "-list-" not in path.name]
    kept.pop().unlink()
    for path in kept:
        path.write_bytes(bytes(4) + path.read_bytes()[4:][::-1])
    assert units_decoded(1, 4) == 2
    assert units_decoded(1, 4) == 0


def test_requests_for_one_cold_unit_share_its_decoding(program, tmp_path):
    index(tmp_path, program)
    asked = (build_id(program), [symbols(program)["f3"][0]])
    with serving(tmp_path, env=LAZY) as server, ThreadPoolExecutor(8) as threads:
        modules = list(threads.map(lambda _: server.symbolize(*asked), range(8)))
    assert [chain(module["results"][0]) for module in modules] == [expected(3)] * 8
    assert sum(module["stats"]["units_decoded"] for module in modules) == 1


def test_prepared_answers_are_the_lazy_ones(program, addresses, tmp_path):
    index(tmp_path, program)
    with serving(tmp_path, env=LAZY) as server:
        lazy = [server.symbolize(build_id(program), addresses, {"format": f}) for f in FORMATS]
    assert lazy[0]["stats"]["units_decoded"] == UNITS
    assert index(tmp_path, "--prepare", program)["builds_prepared"] == 1
    assert index(tmp_path, "--prepare", program)["builds_prepared"] == 0
    shutil.rmtree(tmp_path / "blobs")  # so no DWARF can be touched
    with serving(tmp_path, env=LAZY) as server:
        for form, before in zip(FORMATS, lazy, strict=True):
            after = server.symbolize(build_id(program), addresses, {"format": form})
            assert after["stats"]["units_decoded"] == 0
            assert after | {"stats": None} == before | {"stats": None}


def test_frequent_use_builds_the_whole_table(program, tmp_path):
    index(tmp_path, program)
    table, build = symbols(program), build_id(program)
    with serving(tmp_path, env={"SYMSERVER_PREPARE_AFTER": 5}) as server:
        for _ in range(5):
            server.symbolize(build, [table["f0"][0]])
        wait_until(lambda: list(tmp_path.glob("cache/*/*-frames-*")))
        module = server.symbolize(build, [table["f9"][0]])
    assert chain(module["results"][0]) == expected(9)
    assert module["stats"]["units_decoded"] == 0


def test_damaged_derived_files_are_rebuilt(program, addresses, tmp_path):
    run("objcopy", "--compress-debug-sections=zstd", program, tmp_path / "packed")
    data = tmp_path / "data"
    index(data, "--prepare", tmp_path / "packed")
    with serving(data) as server:
        before = server.symbolize(build_id(program), addresses)["results"]
    derived = list(data.glob("cache/*/*"))
    assert {path.name.split("-")[1].split(".")[0] for path in derived} == {
        *("section", "units", "symbols", "frames")
    }
    for path in derived:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    with serving(data) as server:
        assert server.symbolize(build_id(program), addresses)["results"] == before


def test_answers_need_no_room_in_memory_or_on_disk(program, addresses, tmp_path):
    index(tmp_path, program)
    starved = {"SYMSERVER_CACHE_SIZE": 0, "SYMSERVER_MEMORY_SIZE": 0}
    table = symbols(program)
    with serving(tmp_path, env=starved | LAZY) as server:
        for number in (1, 2, 1):
            module = server.symbolize(build_id(program), [table[f"f{number}"][0]])
            assert chain(module["results"][0]) == expected(number)
            assert module["stats"]["units_decoded"] == 1
    assert not list(tmp_path.glob("cache/*/*"))


def test_a_timeout_is_retryable_and_a_damaged_blob_is_no_answer(program, addresses, tmp_path):
    index(tmp_path, program)
    with serving(tmp_path, env={"SYMSERVER_DECODE_TIMEOUT": "0.01ms"}) as server:
        module = server.symbolize(build_id(program), addresses[:1])
    assert (module["status"], module["retryable"]) == ("timeout", True)
    assert module["results"][0]["reasons"] == ["module_unavailable"]
    [blob] = tmp_path.glob("blobs/*/*")
    content = bytearray(blob.read_bytes())
    content[len(content) // 2] ^= 1
    blob.write_bytes(content)
    with serving(tmp_path) as server:
        module = server.symbolize(build_id(program), addresses)
    assert module["status"] == "internal_error"
    assert "damaged" in module["hint"]


def test_changed_dwarf_bytes_never_crash_a_worker(tmp_path):
    small = build_program(tmp_path / "source")
    original, build = small.read_bytes(), bytes.fromhex(build_id(small))
    headers = run("llvm-readelf-19", "-SW", small)
    places = [
        place
        for offset, size in re.findall(r"\.debug_\w+ +PROGBITS +\w+ (\w+) (\w+)", headers)
        for place in range(int(offset, 16), int(offset, 16) + int(size, 16))
    ]
    chance = random.Random(1)
    (tmp_path / "copies").mkdir()
    ids = [number.to_bytes(len(build), "big") for number in range(1, 401)]
    for new_id in ids:
        copy = bytearray(original.replace(build, new_id))
        for place in chance.sample(places, 4):
            copy[place] = chance.choice([0, 0xFF, chance.randrange(256)])
        (tmp_path / "copies" / new_id.hex()).write_bytes(copy)
    assert index(tmp_path / "data", tmp_path / "copies")["files_added"] == len(ids)
    asked = code_addresses(small, "leaf", "main")
    with serving(tmp_path / "data") as server:
        body = {"modules": [{"build_id": new_id.hex(), "addresses": asked} for new_id in ids]}
        modules = server.post("/symbolize", body).json()["modules"]
    assert {module.get("hint") or module["status"] for module in modules} == {"found"}
    assert any("malformed" in module["results"][0].get("reasons", ()) for module in modules)
