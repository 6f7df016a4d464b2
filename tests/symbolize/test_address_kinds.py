import re

import pytest

from tests.support.tools import (
    SOURCES,
    address_of,
    build_id,
    build_program,
    run,
    split_program,
    symbols,
)
from tests.symbolize.answers import LEAF, chain

# Prints where `leaf` lies while it runs, a return address in `main`, and its memory map.
SELF_AWARE = """#include <stdio.h>
volatile int v; int leaf(int); _Noreturn void _Exit(int);
__attribute__((noinline, noreturn)) static void report(void) {
  printf("%p %p\\n", (void *)leaf, __builtin_return_address(0));
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) putchar(c);
  fflush(stdout); _Exit(0);
}
int main(void) {
  report();
}
"""


@pytest.fixture(scope="module", params=["-pie -fPIE -fuse-ld=lld", "-no-pie"])
def process(request, bench, tmp_path_factory):
    sources = SOURCES | {"m.c": SELF_AWARE}
    program = build_program(
        tmp_path_factory.mktemp("p"), f"clang-19 -O2 -g {request.param}", sources
    )
    bench.add(*split_program(program))
    first, *maps = run(program).splitlines()
    leaf, returned = first.split()
    ours = [line.split() for line in maps if line.endswith(str(program))]
    [code] = [fields for fields in ours if "x" in fields[1]]
    return {
        "program": program,
        "id": build_id(program),
        "leaf": int(leaf, 16),
        "return": int(returned, 16),
        "base": int(ours[0][0].split("-")[0], 16),
        "mapping": {"start": "0x" + code[0].split("-")[0], "offset": "0x" + code[2]},
    }


def test_every_kind_leads_to_the_same_frames(bench, process):
    leaf, mapping = process["leaf"], process["mapping"]
    virtual = address_of(process["program"], "leaf")
    main = address_of(process["program"], "main") + leaf - virtual
    file_offset = leaf - int(mapping["start"], 16) + int(mapping["offset"], 16)
    for address, fields in [
        (virtual, {}),
        (file_offset, {"kind": "file_offset"}),
        (leaf - process["base"], {"kind": "image_offset"}),
        (leaf, {"kind": "runtime", "mapping": mapping}),
        (leaf, {"kind": "runtime", "load_bias": leaf - virtual}),
        (leaf, {"kind": "runtime", "anchor": {"symbol": "main", "address": hex(main)}}),
    ]:
        [result] = bench.symbolize(process["id"], [address], **fields)["results"]
        assert chain(result) == LEAF, fields
        assert (result["address"], result["symbol"]["offset"]) == (hex(address), 0)


def test_a_return_address_past_the_end_of_its_function(bench, process):
    asked = process["return"]
    fields = {"kind": "runtime", "mapping": process["mapping"]}
    own_choice = {"address": asked, "return_address": False}
    stepped, plain = bench.symbolize(
        process["id"], [asked, own_choice], return_addresses=True, **fields
    )["results"]
    size = symbols(process["program"])["main"][1]
    assert chain(stepped) == [("main", "m.c", 10)]
    assert stepped["address"] == hex(asked)
    assert stepped["symbol"] == {"name": "main", "offset": size, "size": size}
    assert chain(plain) != chain(stepped)


def test_symbol_and_offset(bench, process):
    size = symbols(process["program"])["main"][1]
    asked = [
        {"symbol": "leaf"},
        {"symbol": "main", "offset": hex(size), "return_address": True},
        {"symbol": "absent", "offset": 1},
        {"symbol": "v"},
    ]
    leaf, main, absent, data = bench.symbolize(process["id"], asked)["results"]
    assert chain(leaf) == LEAF
    assert leaf["address"] == hex(address_of(process["program"], "leaf"))
    assert chain(main) == [("main", "m.c", 10)]
    assert (absent["frames"], absent["reasons"]) == ([], ["no_symbol"])
    assert "address" not in absent
    assert data["reasons"] == ["outside_code"]


def test_a_kind_is_never_guessed(bench, process):
    [result] = bench.symbolize(process["id"], [process["leaf"] + (1 << 40)])["results"]
    assert (result["frames"], result["reasons"]) == ([], ["outside_code"])
    below = int(process["mapping"]["start"], 16) - 1
    fields = {"kind": "runtime", "mapping": process["mapping"]}
    [result] = bench.symbolize(process["id"], [below], **fields)["results"]
    assert result["reasons"] == ["outside_code"]


def test_file_offsets_wait_for_the_executable(bench, tmp_path):
    program = build_program(tmp_path, "clang-19 -O2 -g -fuse-ld=lld")
    stripped, debug = split_program(program)
    listing = run("objdump", "--disassemble=leaf", "--file-offsets", program)
    offset = re.search(r"<leaf> \(File Offset: (0x\w+)\)", listing)[1]
    assert int(offset, 16) != address_of(program, "leaf")
    bench.add(debug)
    before = bench.symbolize(build_id(program), [offset], kind="file_offset")
    assert before["results"][0]["reasons"] == ["needs_executable"]
    bench.add(stripped)
    after = bench.symbolize(build_id(program), [offset], kind="file_offset")
    assert chain(after["results"][0]) == LEAF
    assert after["revision"] != before["revision"]


def test_static_functions_of_one_name_are_not_told_apart_in_silence(bench, tmp_path):
    twin = "static int twin(void) { return %d; } int (*keep%d)(void) = twin;\n"
    sources = {"a.c": twin % (1, 1), "b.c": twin % (2, 2) + "int main(void) { return 0; }"}
    program = build_program(tmp_path, sources=sources)
    bench.add(program)
    [result] = bench.symbolize(build_id(program), [{"symbol": "twin"}])["results"]
    assert (result["frames"], result["reasons"]) == ([], ["ambiguous_symbol"])
    assert hex(address_of(program, "twin")) in result["hint"]
