"""dwz files and split DWARF: found by id, wherever and whenever they are indexed."""

import pytest

from tests.support.tools import SOURCES, address_of, build_id, build_program, shell, write_files
from tests.symbolize.answers import LEAF, chain, code_addresses, exact_chain, llvm_chains


def unique(sources, directory):
    """A DWO id is a hash of the unit, so equal sources would find another test's files."""
    return sources | {"a.c": sources["a.c"] + f"int {directory.name};\n"}


def ask_leaf(bench, program):
    module = bench.symbolize(build_id(program), [address_of(program, "leaf")])
    return module["results"][0], module["revision"]


@pytest.mark.parametrize("companion_first", [False, True])
@pytest.mark.parametrize(("version", "dwz"), [(4, "dwz"), (5, "dwz"), (5, "dwz -5")])
def test_dwz(bench, tmp_path, version, dwz, companion_first):
    program = build_program(tmp_path, f"gcc -O2 -gdwarf-{version}")
    addresses = code_addresses(program, "leaf", "main")
    whole = llvm_chains(program, addresses)
    shell(f"cp prog twin; mkdir elsewhere; {dwz} -m elsewhere/x -M /absent/alt prog twin", tmp_path)
    if companion_first:
        bench.add(tmp_path / "elsewhere")
    bench.add(program)
    before, old_revision = ask_leaf(bench, program)
    if not companion_first:
        assert before["reasons"] == ["missing_dwz"]
        # The calls and their lines are known. Only the symbol table has a name to give.
        assert chain(before) == [(None, "h.h", 1), ("leaf", "a.c", 2)]
        bench.add(tmp_path / "elsewhere")
    after, revision = ask_leaf(bench, program)
    assert (chain(after), after.get("reasons")) == (LEAF, None)
    assert (revision == old_revision) == companion_first
    results = bench.symbolize(build_id(program), addresses)["results"]
    assert [exact_chain(result) for result in results] == whole


# Two sections of code in one unit, and an inlined call in two parts, need range lists.
WITH_RANGES = SOURCES | {
    "m.c": "volatile int v; int leaf(int); void abort(void);\n"
    "static inline void check(int c) { for (; c > 9; c--) if (v == c) abort(); }\n"
    '__attribute__((section(".text.other"))) int other(int c) { check(c); return c; }\n'
    "int main(int c, char **a) { int x = leaf(c); check(x); return x + v; }\n"
}


@pytest.mark.parametrize(
    ("compiler", "packer"),
    [
        *((f"{cc} -gdwarf-{version}", None) for cc in ("gcc", "clang-19") for version in (4, 5)),
        *((f"clang-19 -gdwarf-{version}", "llvm-dwp-19") for version in (4, 5)),
        ("gcc -gdwarf-4", "dwp"),
        ("gcc -gdwarf-5 -fdebug-types-section -gz", None),
        ("gcc -gdwarf-5 -gdwarf64", None),
        ("clang-19 -gdwarf-5 -fsplit-dwarf-inlining", None),
    ],
)
def test_split_dwarf(bench, tmp_path, compiler, packer):
    unsplit = build_program(tmp_path, f"{compiler} -O2", unique(WITH_RANGES, tmp_path))
    addresses = code_addresses(unsplit, "leaf", "main", "other")
    whole = llvm_chains(unsplit, addresses)
    pack = f"{packer} -o elsewhere/x *.dwo" if packer else "mv *.dwo elsewhere"
    shell(
        f"{compiler} -O2 -gsplit-dwarf -c a.c m.c; {compiler} -Wl,--build-id a.o m.o -o prog;"
        f" mkdir elsewhere; {pack}",
        tmp_path,
    )
    program = tmp_path / "prog"
    bench.add(program)
    before, _ = ask_leaf(bench, program)
    # Not `leaf` at h.h:1, which is what the line table alone would suggest.
    assert (chain(before), before["reasons"]) == ([("leaf", None, None)], ["missing_split_dwarf"])
    assert "a.dwo" in before["hint"]
    bench.add(tmp_path / "elsewhere")
    results = bench.symbolize(build_id(program), addresses)["results"]
    assert chain(results[0]) == LEAF
    assert [exact_chain(result) for result in results] == whole


def test_each_unit_waits_only_for_its_own_dwo_and_takes_no_stale_one(bench, tmp_path):
    write_files(tmp_path, unique(SOURCES, tmp_path))
    shell(
        "clang-19 -O2 -g -gsplit-dwarf=single -c a.c m.c; clang-19 -fuse-ld=lld -Wl,--build-id a.o"
        " m.o -o prog; sed -i s/leaf/other/ a.c; clang-19 -O2 -g -gsplit-dwarf=single -c a.c",
        tmp_path,
    )
    bench.add(tmp_path)
    program = tmp_path / "prog"
    asked = [address_of(program, "leaf"), address_of(program, "main")]
    leaf, main = bench.symbolize(build_id(program), asked)["results"]
    assert leaf["reasons"] == ["missing_split_dwarf"]
    assert (chain(main), main.get("reasons")) == ([("main", "m.c", 2)], None)
    companions = bench.server.get(f"/buildid/{build_id(program)}").json()["companions"]
    assert [(c["kind"], c["held"]) for c in companions] == [("dwo", False), ("dwo", True)]
