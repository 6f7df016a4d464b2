"""A first lookup skips much of the DWARF, and must answer as if it had read everything."""

import re

import pytest

from indexer.base.source import MemorySource
from indexer.tables.frames import FrameCursor, FrameTable
from indexer.tables.resolvers import dwarf_units
from tests.support.tools import address_of, build_program, run, symbols
from tests.symbolize.in_memory import Reader, manifest_with

DEAD = '__attribute__((section(".text.dead"))) int dead%d(int x) { return twice(x) + %d; }\n'
SOURCE = """extern volatile int v;
static inline int twice(int x) { return v * x; }
#define KEPT __attribute__((noinline))
namespace outer { struct Type { KEPT int method(int x) { return twice(x) + 1; } }; }
KEPT int with_lambda(int x) {
    auto inner = [](int y) KEPT { return twice(y) + 2; };
    struct Local { KEPT static int method(int y) { return twice(y) + 3; } };
    return inner(x) + Local::method(x);
}
KEPT int first(int x) { return twice(x) ^ 5; }
KEPT int second(int x) { return twice(x) ^ 5; }
KEPT int with_cold_part(int x) { if (__builtin_expect(v, 0)) __builtin_trap(); return twice(x); }
volatile int v;
int main(int c, char **) {
    return outer::Type().method(c) + with_lambda(c) + first(c) + second(c) + with_cold_part(c);
}
"""
FOLDING = "-ffunction-sections -B/usr/lib/llvm-19/bin -Wl,--icf=all"
DISCARDING = "-Wl,--gc-sections -fuse-ld=gold"


def build(directory, compiler, dead_count=0):
    dead = "".join(DEAD % (number, number) for number in range(dead_count))
    return build_program(directory, f"{compiler} -O2 -g", {"a.cc": SOURCE + dead})


def reader_of(content):
    return Reader(MemorySource(content), manifest_with(()))


def frames_at(table, unit, address):
    frame, rows, text = FrameCursor(), table.units[unit], table.strings.text
    assert rows.explanation is None
    frame.at_row(table, table.addresses.rank(address, rows.first, rows.end) - 1)
    frames = [(text(frame.function), text(frame.file), frame.line, frame.column)]
    while frame.to_caller():
        frames.append((text(frame.function), text(frame.file), frame.line, frame.column))
    return frames


def check_every_address(reader):
    """Returns the functions that were met."""
    whole, functions = FrameTable(reader.decode(reader.unit_map.ranges)), set()
    for unit, ranges in reader.unit_map.ranges.items():
        for address in (address for pair in ranges for address in range(*pair)):
            partial = FrameTable(reader.decode([unit], {unit: [(address, address + 1)]}))
            frames = frames_at(partial, unit, address)
            assert frames == frames_at(whole, unit, address)
            functions |= {frame[0] for frame in frames}
    return functions


@pytest.mark.parametrize(
    ("compiler", "dead_count"),
    [
        ("g++", 0),
        ("g++ -gdwarf-4 -flto", 0),
        ("clang++-19", 0),
        (f"g++ -fno-ipa-icf {FOLDING} -fuse-ld=gold", 0),
        (f"clang++-19 {FOLDING} -fuse-ld=lld", 0),
        (f"g++ {DISCARDING}", 300),
    ],
)
def test_a_partial_decode_answers_as_the_whole_unit_does(tmp_path, compiler, dead_count):
    functions = check_every_address(reader_of(build(tmp_path, compiler, dead_count).read_bytes()))
    assert {"main", "with_lambda(int)"} <= functions
    assert any("operator()" in name for name in functions)


def test_a_partial_decode_chooses_the_same_alias_in_assembly(tmp_path):
    names = ("main", "alias")
    source = "".join(f".globl {name}\n.type {name}, @function\n{name}:\n" for name in names)
    source += "nop\nret\n" + "".join(f".size {name}, .-{name}\n" for name in names)
    program = build_program(tmp_path, "gcc -g", {"a.s": source})
    assert run("readelf", "--debug-dump=info", program).count("DW_TAG_subprogram") == 2
    assert len(check_every_address(reader_of(program.read_bytes()))) == 1


def test_a_wrong_sibling_changes_no_answer(tmp_path):
    program = build(tmp_path, "g++")
    content = bytearray(program.read_bytes())
    info = reader_of(bytes(content)).primary.elf.section(".debug_info")
    listing = run("readelf", "--debug-dump=info", program)
    places = re.findall(r"<(\w+)> +DW_AT_sibling +: <0x(\w+)>", listing)
    assert places
    for place, target in places:
        at = info.offset + int(place, 16)
        content[at : at + 4] = (int(target, 16) + 1).to_bytes(4, "little")
    assert "with_lambda(int)" in check_every_address(reader_of(bytes(content)))


@pytest.mark.parametrize("dead_count", [1, 300])
def test_listed_ranges_are_trusted_only_above_discarded_code(tmp_path, monkeypatch, dead_count):
    """gold leaves each discarded function at its offset in its section, on top of live code."""
    program = build(tmp_path, f"g++ -ffunction-sections {DISCARDING}", dead_count)
    assert not any("dead" in name for name in symbols(program))
    from_roots = reader_of(program.read_bytes()).unit_map
    monkeypatch.setattr(dwarf_units, "_WORTH_SKIPPING", 0)
    from_list = reader_of(program.read_bytes()).unit_map
    assert from_list.ranges == from_roots.ranges
    assert from_list.spans.find(address_of(program, "main"))
    assert not from_list.spans.find(address_of(program, "_start"))
