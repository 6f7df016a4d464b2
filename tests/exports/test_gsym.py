"""llvm-gsymutil must give the answers of /symbolize."""

import posixpath
from concurrent.futures import ThreadPoolExecutor

import pytest
from elftools.elf.elffile import ELFFile

from tests.exports import programs
from tests.exports.programs import bare, linked, split, with_dwz
from tests.exports.readers import gsym_chains, our_chains
from tests.support.tools import address_of, build_id, build_program, run, write_files
from tests.symbolize.answers import LEAF

SHAPES = {
    "gcc": linked("gcc -O3 -g"),
    "clang": linked("clang-19 -O3 -g -fbasic-block-sections=all -fuse-ld=lld"),
    "lto": linked("gcc -O2 -g -flto -rdynamic"),
    "big-endian": bare("powerpc-linux-gnu"),
    "far-apart": linked(
        "gcc -O2 -g -nostdlib -static -mcmodel=large -fno-pic -fno-asynchronous-unwind-tables"
        " -ffunction-sections -Wl,-e,main,--unique=.text.other"
        " -Wl,--section-start=.text.other=0xffffffff81000000"
    ),
    "dwz": with_dwz("", 5),
    "dwo": split("gcc -g"),
    "module": "gcc -O2 -g -c a.c o.c; ld -r --build-id a.o o.o -o prog",
}


@pytest.fixture(scope="module")
def built(bench, tmp_path_factory):
    directories = programs.build_all(tmp_path_factory.mktemp("shapes"), SHAPES)
    bench.add(*(path for directory in directories.values() for path in programs.shipped(directory)))
    return directories


def save(bench, program, directory, query="", reasons=None):
    answer = bench.server.get(f"/buildid/{build_id(program)}/gsym{query}")
    assert (answer.status, answer.headers["X-Symserver-Reasons"]) == (200, reasons)
    return write_files(directory, {"gsym": answer.body}) / "gsym"


def check_all_code(bench, program, gsym):
    """Every byte of code, and some around it."""
    with program.open("rb") as file:
        areas = [
            (s["sh_addr"], s["sh_size"]) for s in ELFFile(file).iter_sections() if s["sh_flags"] & 4
        ]
    addresses = [a for start, size in areas for a in range(max(start - 2, 0), start + size + 2)]
    chains = gsym_chains(gsym, addresses)
    assert chains == our_chains(bench.symbolize(build_id(program), addresses))
    return [[(f, file and posixpath.basename(file), line) for f, file, line in c] for c in chains]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_byte(bench, built, tmp_path, shape):
    program = built[shape] / "prog"
    gsym = save(bench, program, tmp_path)
    chains = check_all_code(bench, program, gsym)
    assert LEAF in chains
    assert [("inner", "o.c", 2), ("outer", "o.c", 4), ("other", "o.c", 8)] in chains
    dump = run("llvm-gsymutil-19", gsym)
    assert build_id(program) in dump
    assert "error" not in dump


def test_symbols_alone(bench, tmp_path):
    program = build_program(tmp_path, "gcc -O2")
    bench.add(program)
    assert [("leaf", None, 0)] in check_all_code(bench, program, save(bench, program, tmp_path))


def test_names_are_demangled_unless_asked_otherwise(bench, tmp_path):
    source = "namespace shop { int open(int x) { return x; } }\nint main() {}\n"
    program = build_program(tmp_path, "g++ -O2 -g -fno-ipa-icf", {"s.cc": source})
    bench.add(program)
    address = address_of(program, "_ZN4shop4openEi")
    for query, name in (("", "shop::open(int)"), ("?demangle=false", "_ZN4shop4openEi")):
        gsym = save(bench, program, tmp_path, query)
        assert gsym_chains(gsym, [address]) == [[(name, f"{tmp_path}/s.cc", 1)]]


@pytest.mark.parametrize(
    ("script", "reason"),
    [(with_dwz("", 5), "missing_dwz"), (split("gcc -g"), "missing_split_dwarf")],
    ids=["dwz", "dwo"],
)
def test_an_absent_companion_is_reported_until_it_arrives(bench, tmp_path, script, reason):
    directory = programs.build_all(tmp_path, {"late": script})["late"]
    program = directory / "prog"
    bench.add(program)
    assert LEAF not in check_all_code(bench, program, save(bench, program, tmp_path, "", reason))
    bench.add(*programs.shipped(directory))
    assert LEAF in check_all_code(bench, program, save(bench, program, tmp_path))


def test_the_file_is_kept_and_rebuilt_when_damaged(bench, tmp_path):
    program = build_program(tmp_path)
    bench.add(program)
    path = f"/buildid/{build_id(program)}/gsym"
    before = set(bench.data.glob("cache/*/*-gsym.*"))
    with ThreadPoolExecutor(4) as threads:
        [body] = {answer.body for answer in threads.map(bench.server.get, [path] * 4)}
    [kept] = set(bench.data.glob("cache/*/*-gsym.*")) - before
    inode = kept.stat().st_ino
    assert bench.server.get(path).body == body
    assert kept.stat().st_ino == inode
    kept.write_bytes(kept.read_bytes().replace(b"twice", b"wrong"))
    assert bench.server.get(path).body == body
