"""Tools must answer from a slice as they do from the whole file."""

import json
import posixpath

import pytest
from elftools.elf.elffile import ELFFile

import symserver
from tests.exports import programs
from tests.exports.programs import FUNCTIONS, bare, linked, split, with_dwz
from tests.exports.readers import eu_addr2line, gnu_addr2line, llvm_symbolizer
from tests.support.tools import (
    SOURCES,
    address_of,
    build_id,
    build_program,
    run,
    shell,
    symbols,
    write_files,
)
from tests.symbolize.answers import LEAF, code_addresses, llvm_chains

CLANG = "clang-19 -gdwarf-aranges"  # without them elfutils finds nothing in the whole file
SHAPES = {
    **{f"gcc-{v}": linked(f"gcc -O2 -gdwarf-{v}") for v in (2, 3, 4, 5)},
    **{f"clang-{v}": linked(f"{CLANG} -O2 -gdwarf-{v}") for v in (2, 4, 5)},
    "gcc-64": linked("gcc -O2 -gdwarf-5 -gdwarf64 -gno-as-loc-support"),
    "clang-64": linked(f"{CLANG} -O2 -gdwarf-4 -gdwarf64"),
    "compressed": linked("gcc -O2 -g -gz"),
    "gcc-lto": linked("gcc -O2 -g -flto -rdynamic"),
    "clang-lto": linked(f"{CLANG} -O2 -g -flto -fuse-ld=lld -rdynamic"),
    "powerpc": bare("powerpc-linux-gnu"),
    "s390x": bare("s390x-linux-gnu"),
    "dwz": with_dwz("", 4),
    "dwz-5": with_dwz("-5", 5),
    **{f"gcc-dwo-{v}": split(f"gcc -gdwarf-{v}") for v in (4, 5)},
    **{f"clang-dwo-{v}": split(f"{CLANG} -gdwarf-{v}") for v in (4, 5)},
    "gcc-dwp-4": split("gcc -gdwarf-4", "dwp"),
    # No tool packs gcc's DWARF 5: dwp does not know it, and llvm-dwp never ends on it.
    **{f"clang-dwp-{v}": split(f"{CLANG} -gdwarf-{v}", "llvm-dwp-19") for v in (4, 5)},
}


@pytest.fixture(scope="module")
def built(bench, tmp_path_factory):
    directories = programs.build_all(tmp_path_factory.mktemp("shapes"), SHAPES)
    bench.add(*(path for directory in directories.values() for path in programs.shipped(directory)))
    return directories


def save(bench, program, addresses, directory, reasons=(), **fields):
    module = symserver.Module(build_id(program), addresses, **fields)
    made = symserver.fetch_slice(bench.server.url, module)
    assert made.reasons == reasons
    return write_files(directory, {"slice": made.data}) / "slice"


def short_chain(path, address):
    return shorten(*llvm_chains(path, [address]))


def shorten(frames):
    return [(name, file and posixpath.basename(file), line) for name, file, line, _ in frames]


def unit_names(path):
    with path.open("rb") as file:
        roots = [unit.get_top_DIE() for unit in ELFFile(file).get_dwarf_info(False).iter_CUs()]
        return [root.attributes["DW_AT_name"].value.decode() for root in roots]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_byte_is_answered_as_from_the_whole_file(bench, built, tmp_path, shape):
    program, whole = built[shape] / "prog", built[shape] / "whole"
    whole = whole if whole.exists() else program
    addresses = code_addresses(program, *FUNCTIONS)
    piece = save(bench, program, addresses, tmp_path)
    chains = llvm_chains(piece, code_addresses(program, "leaf"))
    assert LEAF in map(shorten, chains)
    assert llvm_symbolizer(piece, addresses) == llvm_symbolizer(whole, addresses)
    assert eu_addr2line(piece, addresses) == eu_addr2line(whole, addresses)
    if shape.startswith(("gcc", "clang-4")):  # it misreads clang's DWARF 5 in the whole file
        assert gnu_addr2line(piece, addresses) == gnu_addr2line(whole, addresses)
    assert build_id(piece) == build_id(program)
    if shape != "dwz":  # the verifier refuses every partial unit before DWARF 5
        run("llvm-dwarfdump-19", "--verify", piece)


def test_other_units_are_left_out_and_get_no_wrong_answer(bench, built, tmp_path):
    program = built["gcc-5"] / "prog"
    piece = save(bench, program, [address_of(program, "leaf")], tmp_path)
    assert unit_names(piece) == ["a.c"]
    other = address_of(program, "other")
    for tool in ("eu-addr2line", "addr2line", "llvm-addr2line-19"):
        assert shell(f"{tool} -f -e slice {other:#x} || true", tmp_path).split()[0] == "??"


def test_units_that_are_referred_to_lend_their_names(bench, built, tmp_path):
    program = built["gcc-lto"] / "prog"
    piece = save(bench, program, [address_of(program, "leaf")], tmp_path)
    assert {"<artificial>", "a.c"} <= set(unit_names(piece))
    assert short_chain(piece, address_of(program, "leaf")) == LEAF


def test_the_note_marks_a_slice(bench, built, tmp_path):
    program = built["gcc-5"] / "prog"
    piece = save(bench, program, [address_of(program, "leaf"), 1], tmp_path, ("outside_code",))
    with piece.open("rb") as file:
        [note] = ELFFile(file).get_section_by_name(".note.symserver").iter_notes()
    assert note["n_name"] == "symserver"
    assert json.loads(note["n_descdata"]) == {
        "revision": bench.symbolize(build_id(program), [])["revision"],
        "reasons": ["outside_code"],
    }


def test_cxx_members_keep_their_names(bench, tmp_path):
    source = """namespace shop { template <class T> struct Box { T v; T twice() const; };
    template <class T> inline T Box<T>::twice() const { return v * v; } }
    int main(int c, char**) { auto f = [](int x) __attribute__((noinline)) {
      return shop::Box<int>{x}.twice(); }; return f(c); }"""
    program = build_program(tmp_path, "g++ -O2 -g -fdebug-types-section", {"s.cc": source})
    bench.add(program)
    addresses = code_addresses(program, *(name for name in symbols(program) if "main" in name))
    piece = save(bench, program, addresses, tmp_path)
    assert "shop::Box<int>::twice() const" in llvm_symbolizer(piece, addresses)
    for tool in (eu_addr2line, llvm_symbolizer):
        assert tool(piece, addresses) == tool(program, addresses)


def test_discarded_code_does_not_answer(bench, tmp_path):
    dead = "int dead(int x){ extern volatile int v;\n" + "v += x;\n" * 1500 + "return v; }\n"
    flags = "gcc -O1 -g -ffunction-sections -Wl,--gc-sections"
    program = build_program(tmp_path, flags, SOURCES | {"a.c": SOURCES["a.c"] + dead})
    bench.add(program)
    leaf = address_of(program, "leaf")
    assert short_chain(save(bench, program, [leaf], tmp_path), leaf) == LEAF


def test_a_build_without_dwarf_gives_its_symbols(bench, tmp_path):
    source = {"m.c": "#include <stdlib.h>\nint main(void){ abort(); }\n"}
    program = build_program(tmp_path, "gcc -O2", source)
    bench.add(program)
    main = address_of(program, "main")
    stub = int(shell("objdump -d prog | grep '<abort@plt>:'", tmp_path).split()[0], 16)
    piece = save(bench, program, [main, stub], tmp_path, ("no_line_info",))
    assert [short_chain(piece, address)[0][0] for address in (main, stub)] == ["main", "abort@plt"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [(with_dwz("", 5), "missing_dwz"), (split("gcc -g -fwrapv"), "missing_split_dwarf")],
    ids=["dwz", "dwo"],
)
def test_an_absent_companion_is_reported_until_it_arrives(bench, tmp_path, script, reason):
    directory = programs.build_all(tmp_path, {"late": script})["late"]
    program = directory / "prog"
    leaf = address_of(program, "leaf")
    bench.add(program)
    assert ("leaf", "h.h", 1) not in short_chain(
        save(bench, program, [leaf], tmp_path, (reason,)), leaf
    )
    bench.add(*programs.shipped(directory))
    assert short_chain(save(bench, program, [leaf], tmp_path), leaf) == LEAF


def test_a_damaged_unit_costs_only_its_own_answers(bench, tmp_path):
    program = build_program(tmp_path, "gcc -O2 -g", dict(reversed(SOURCES.items())))
    with program.open("r+b") as file:
        elf = ELFFile(file)
        first = list(next(elf.get_dwarf_info().iter_CUs()).iter_DIEs())[1].offset
        file.seek(elf.get_section_by_name(".debug_info")["sh_offset"] + first)
        file.write(b"\x7f")
    bench.add(program)
    addresses = [address_of(program, name) for name in ("leaf", "main")]
    piece = save(bench, program, addresses, tmp_path, ("malformed",))
    assert [short_chain(piece, address) for address in addresses] == [LEAF, [("main", None, 0)]]


@pytest.mark.parametrize(
    "compiler",
    ["gcc -gdwarf-5", "gcc -gdwarf-4 -m32", f"{CLANG} -gdwarf-4 --target=powerpc-linux-gnu"],
)
def test_a_kernel_module_stays_relocatable(bench, tmp_path, compiler):
    init = '#include "h.h"\n[[gnu::section(".init.text")]] int start(int x){ return twice(x)+2; }'
    write_files(tmp_path, programs.FILES | {"i.c": init})
    shell(f"{compiler} -O2 -std=c2x -fno-pic -c a.c i.c o.c", tmp_path)
    shell("ld.lld-19 -r --build-id o.o a.o i.o -o m.ko", tmp_path)
    module = tmp_path / "m.ko"
    bench.add(module)
    for name, section in (("leaf", ".text"), ("start", ".init.text")):
        addresses = code_addresses(module, name)
        placed = [0x7000 + address for address in addresses]
        piece = save(bench, module, placed, tmp_path, kind="runtime", sections={section: 0x7000})
        assert len(unit_names(piece)) == 1
        assert "twice" in llvm_symbolizer(piece, addresses)
        # The host's binutils cannot apply another machine's relocations.
        for tool in (eu_addr2line,) if "powerpc" in compiler else (eu_addr2line, gnu_addr2line):
            answer = tool(piece, addresses, "-j", section)
            assert "twice" in answer and name in answer
            assert answer == tool(module, addresses, "-j", section)
