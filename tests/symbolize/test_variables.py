"""Variables whose expected answers come from the source and the ABI."""

import io
import json
import random

import pytest
from elftools.elf.elffile import ELFFile

import symserver
from tests.support.tools import address_of, build_id, build_program, shell, symbols, write_files
from tests.symbolize.answers import code_addresses
from tests.symbolize.test_variables_gdb import DWZ, SOURCES

ASK = {"variables": True}
C_TYPES = [
    *("const char *@", "char * const @", "unsigned long @[2][3]", "int (*@)[4]", "int *@[4]"),
    *("int (*@)(int, ...)", "void (*@)(void)", "void (*@)()", "int (*(*@)(char))[2]"),
    *("void (* const @[2])(struct s *)", "union u @", "enum e @", "const volatile name @"),
    *("int * restrict @", "_Atomic int @", "const short @[2]", "int (*@)[]", "char (*@)[*]"),
]
C_PRELUDE = "struct s; union u { int i; }; enum e { E }; typedef int name;"
CXX_TYPES = [
    *("n::Box<int> @", "const n::Box<int>::Lid *@", "n::Colour @", "n::alias @", "n::Late::In @"),
    *("int n::Box<int>::*@", "int (n::Box<int>::*@)(char) const", "void (*@)(int &, long &&)"),
    *("int (&(*@)())[3]", "void (n::Late::*@)() &&"),
]
CXX_PRELUDE = """namespace n { template <class T> struct Box { struct Lid { T t; }; Lid lid; };
enum class Colour { red }; using alias = int; struct Late { struct In; }; struct Late::In {}; }"""


def frames_at(bench, program, addresses):
    results = bench.symbolize(build_id(program), addresses, ASK)["results"]
    return [result["frames"] for result in results]


def by_name(frame):
    return {variable["name"]: variable for variable in frame["variables"]}


def innermost(bench, program, function):
    """Every list of variables that the function's innermost frame has, in order."""
    bench.add(program.parent)
    lists = [
        f[0]["variables"] for f in frames_at(bench, program, code_addresses(program, function))
    ]
    return [found for at, found in enumerate(lists) if found not in lists[:at]]


@pytest.mark.parametrize(
    ("compiler", "afterwards"),
    [
        *((compiler, "") for compiler in ("gcc -g", "clang-19 -g", "g++ -g -flto")),
        ("g++ -g", DWZ),
        ("g++ -gdwarf-4 -fdebug-types-section", ""),
        ("clang++-19 -g -fdebug-types-section", ""),
        (
            "clang++-19 -g -fdebug-types-section -gsplit-dwarf",
            "llvm-dwp-19 -o prog.dwp *.dwo; rm *.dwo",
        ),
    ],
)
def test_types_are_spelled_as_they_were_declared(bench, tmp_path, compiler, afterwards):
    is_cxx = "++" in compiler
    types, prelude = (CXX_TYPES, CXX_PRELUDE) if is_cxx else (C_TYPES, C_PRELUDE)
    if compiler == "clang-19 -g":
        types = types[:-1]  # it gives no bound at all for a pointer to a variable array
    body = "".join(
        f"{t.replace('@', f'v{at}').replace('[*]', '[c]')};" for at, t in enumerate(types)
    )
    source = f"{prelude}\nint main(int c, char **a) {{ {body} return 0; }}\n"
    program = build_program(tmp_path, compiler, {"t.cc" if is_cxx else "t.c": source})
    shell(afterwards, tmp_path)
    found = {v["name"]: v["type"] for v in max(innermost(bench, program, "main"), key=len)}
    expected = [t.replace(" @[2])", " [2])").replace("@", "").strip() for t in types]
    assert [found[f"v{at}"] for at in range(len(types))] == expected


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_blocks_and_shadowing(bench, tmp_path, compiler):
    source = """int main(int x, char **a) {
        extern int elsewhere;
        { long x = 1; x++; }
        { char y = 2; y++; }
        return x; }"""
    program = build_program(tmp_path, f"{compiler} -g", {"t.c": source})
    outer = [("x", 1, True, False), ("a", 1, True, False)]
    assert [
        [(v["name"], v["line"], v["parameter"], v.get("shadowed", False)) for v in variables]
        for variables in innermost(bench, program, "main")
    ] == [
        outer,
        [("x", 1, True, True), outer[1], ("x", 3, False, False)],
        [*outer, ("y", 4, False, False)],
    ]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_constants_pieces_and_thread_locals(bench, tmp_path, compiler):
    source = """struct two { long a, b; }; volatile long v;
    long f(struct two both) {
        static __thread volatile int own;
        signed char small = -3; unsigned long huge = -1; float half = 0.5;
        v = own; return both.a * both.b + small + huge + (long)half; }
    int main(void) { return 0; }"""
    program = build_program(tmp_path, f"{compiler} -O2 -g", {"t.c": source})
    found = {v["name"]: v["location"] for v in innermost(bench, program, "f")[0]}
    registers = [
        {"kind": "register", "register": name, "dwarf_register": number}
        for name, number in (("rdi", 5), ("rsi", 4))
    ]
    assert found == {
        "both": {"kind": "pieces", "pieces": [{"bit_size": 64, "location": r} for r in registers]},
        "own": {"kind": "thread_local", "offset": 0},
        "small": {"kind": "constant", "value": "-3"},
        "huge": {"kind": "constant", "value": str(2**64 - 1)},
        "half": {"kind": "constant", "bytes": "0000003f"},
    }


@pytest.mark.parametrize(
    ("compiler", "base"),
    [
        ("gcc -g", {"base": "cfa", "offset": -20}),
        ("gcc -gdwarf-2 -gstrict-dwarf", {"register": "rbp", "dwarf_register": 6, "offset": -4}),
        ("clang-19 -g", {"register": "rbp", "dwarf_register": 6, "offset": -4}),
    ],
)
def test_frame_offsets_say_from_what(bench, tmp_path, compiler, base):
    source = "int f(int x) { return x; } int main(void) { return 0; }"
    program = build_program(tmp_path, compiler, {"t.c": source})
    assert "%edi, -0x4(%rbp)" in shell("llvm-objdump-19 --disassemble-symbols=f prog", tmp_path)
    bench.add(program)
    [[frame]] = frames_at(bench, program, [address_of(program, "f") + 7])
    assert by_name(frame)["x"]["location"] == {"kind": "frame", "base": "register", **base}


@pytest.mark.parametrize(
    ("target", "register"),
    [("aarch64", {"register": "x0", "dwarf_register": 0}), ("s390x", {"dwarf_register": 2})],
)
def test_registers_of_other_machines(bench, tmp_path, target, register):
    compiler = f"clang-19 -O2 -g -nostdlib -static -fuse-ld=lld --target={target}-linux-gnu"
    program = build_program(tmp_path, compiler, {"t.c": "long _start(long x) { return x * x; }"})
    assert innermost(bench, program, "_start")[0][0]["location"] == {"kind": "register", **register}


def test_a_frame_base_at_a_distance_from_the_cfa(bench, tmp_path):
    compiler = "clang-19 -O2 -g -nostdlib -static -fuse-ld=lld -Wl,-e,main --target=i386-linux-gnu"
    program = build_program(tmp_path, compiler, SOURCES)
    count = innermost(bench, program, "work")[0][0]  # the first argument is what the CFA points to
    assert count["location"] == {"kind": "frame", "base": "cfa", "offset": 0}


def test_lto_lists_a_parameter_once_when_two_units_declare_it(bench, tmp_path):
    header = """extern volatile int v;
    extern inline __attribute__((gnu_inline, always_inline)) int twice(int x) { return v * x; }"""
    sources = {
        "h.h": header,
        "a.c": '#include "h.h"\n__attribute__((noinline)) int f(int y) { return twice(y); }',
        "m.c": '#include "h.h"\nvolatile int v; int f(int); int main(int c){return f(twice(c));}',
    }
    program = build_program(tmp_path, "gcc -O2 -g -flto", sources)
    bench.add(program)
    for function in ("f", "main"):
        [[frame, _]] = frames_at(bench, program, [address_of(program, function)])
        assert [(v["name"], v["location"]["kind"]) for v in frame["variables"]] == [
            ("x", "register")
        ]


def test_relocatable_file(bench, tmp_path):
    write_files(tmp_path, SOURCES)
    shell("gcc -O2 -g -c work.c; ld -r --build-id work.o -o work.ko", tmp_path)
    module = tmp_path / "work.ko"
    bench.add(module)
    [[frame]] = frames_at(bench, module, [{"symbol": "work"}])
    [offset] = [at for name, (at, _) in symbols(module).items() if name.startswith("seen")]
    found = by_name(frame)
    assert found["seen"]["location"] == {"kind": "static", "section": ".bss", "offset": offset}
    assert found["count"]["location"]["register"] == "rdi"


@pytest.mark.parametrize("partitions", ["one", "max"])
def test_static_locals_after_lto(bench, tmp_path, partitions):
    program = build_program(tmp_path, f"gcc -O2 -g -flto -flto-partition={partitions}", SOURCES)
    bench.add(program)
    [address] = [at for name, (at, _) in symbols(program).items() if name.startswith("seen")]
    [frames] = frames_at(bench, program, [address_of(program, "work")])
    assert by_name(frames[-1])["seen"]["location"] == {"kind": "static", "address": hex(address)}


def test_rust_and_go_names_stay_as_they_are(bench, tmp_path):
    rust = "#[no_mangle] fn f(s: &str, a: [u8; 3]) { let _n = s.len() + a.len(); }"
    go = "//go:noinline\nfunc f(s []string, m map[int]*byte) int { return len(s) + len(m) }"
    files = {
        "r.rs": f"#![no_std]\n{rust}",
        "g.go": f"package main\n{go}\nfunc main() {{ println(f(nil, nil)) }}",
    }
    write_files(tmp_path, files)
    shell("rustc -g --crate-type=lib --emit=obj r.rs; ld -r --build-id r.o -o r", tmp_path)
    shell("go build -ldflags=-B=0x0123456789abcdef -o g g.go", tmp_path)
    bench.add(tmp_path / "r", tmp_path / "g")
    for name, symbol, expected in (
        ("r", "f", {"s": "&str", "a": "[u8; 3]"}),
        ("g", "main.f", {"s": "[]string", "m": "map[int]*uint8"}),
    ):
        [frames] = frames_at(bench, tmp_path / name, [{"symbol": symbol}])
        assert expected.items() <= {v["name"]: v["type"] for v in frames[-1]["variables"]}.items()


@pytest.mark.parametrize(
    ("compiler", "afterwards", "reason", "is_listed"),
    [
        ("gcc -O2", "", "no_variable_info", False),
        ("gcc -O2 -g1", "", "no_variable_info", False),
        ("gcc -O1 -g -gsplit-dwarf", "rm *.dwo", "missing_split_dwarf", False),
        ("gcc -O1 -g", f"{DWZ} common", "missing_dwz", True),
        ("gcc -Os -g", "objcopy -R .debug_loclists prog", "malformed", True),
    ],
)
def test_what_is_unknown_is_said(bench, tmp_path, compiler, afterwards, reason, is_listed):
    program = build_program(tmp_path, compiler, SOURCES)
    shell(afterwards, tmp_path)
    bench.add(program)
    [[frame]] = frames_at(bench, program, [address_of(program, "work")])
    assert (frame["function"], frame["variables_reason"]) == ("work", reason)
    assert frame["variables_hint"]
    assert ("variables" in frame) == is_listed
    if reason == "malformed":
        assert by_name(frame)["count"]["location"]["kind"] == "unknown"
        assert by_name(frame)["seen"]["location"]["kind"] == "static"


def test_a_function_without_variables_has_an_empty_list(bench, tmp_path):
    program = build_program(tmp_path, "gcc -g", {"t.c": "int main(void) { return 0; }"})
    assert innermost(bench, program, "main") == [[]]


def test_every_way_to_ask(bench, tmp_path):
    program = build_program(tmp_path)
    bench.add(program)
    identity, addresses = build_id(program), [address_of(program, "leaf"), 1]
    request = {"modules": [{"build_id": identity, "addresses": addresses}], **ASK}
    stream = bench.server.post("/symbolize", request, {"Accept": "application/x-ndjson"})
    lines = map(json.loads, stream.body.splitlines())
    streamed = {line["index"]: line["frames"] for line in lines if line["type"] == "result"}
    assert [streamed[0], streamed[1]] == frames_at(bench, program, addresses)
    with symserver.open_store(bench.data) as local:
        [module] = local.symbolize([symserver.Module(identity, addresses)], variables=True)
    place = symserver.Location(kind="register", register="rdi", dwarf_register=5)
    assert [frame.variables for frame in module.results[0].frames] == [
        [symserver.Variable(name="x", parameter=True, type="int", line=line, location=place)]
        for line in (1, 2)
    ]
    many = {"modules": [{"build_id": identity, "addresses": [1] * 100_001}]}
    for change, status in (({"format": "compact"}, 400), (many, 413)):
        refusal = bench.server.post("/symbolize", request | change)
        assert refusal.status == status
        assert refusal.json()["error"]["message"].startswith("variables:")


def test_damage_costs_only_the_variables(bench, tmp_path):
    program = build_program(tmp_path, "gcc -O2 -g", SOURCES)
    identity, image = bytes.fromhex(build_id(program)), program.read_bytes()
    addresses = code_addresses(program, "work")[::7]
    sections = ELFFile(io.BytesIO(image))
    chance = random.Random(1)
    copies = {}
    for number in range(40):
        name = chance.randbytes(len(identity))
        damaged = bytearray(image.replace(identity, name))
        section = sections.get_section_by_name((".debug_info", ".debug_loclists")[number % 2])
        for _ in range(6):
            at = section["sh_offset"] + chance.randrange(section["sh_size"])
            damaged[at] = chance.randrange(256)
        copies[name.hex()] = bytes(damaged)
    bench.add(write_files(tmp_path / "copies", copies))
    reasons = set()
    for name in copies:
        results = bench.symbolize(name, addresses, ASK)["results"]
        for frame in (frame for result in results for frame in result["frames"]):
            reasons.add(frame.pop("variables_reason", None))
            frame.pop("variables_hint", None)
            frame.pop("variables", None)
        assert results == bench.symbolize(name, addresses)["results"]
    assert "malformed" in reasons
    assert "internal_error" not in reasons
