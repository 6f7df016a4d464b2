"""Symbols as people and programs write them: printed names, versions and stripped suffixes."""

import io
import json
import re
from urllib.parse import quote, urlencode

import pytest

from symserver.cli.main import main
from symserver.wire.typed_symbols import split_items
from tests.support.tools import build_id, build_program, run, shell, symbols, write_files

AS_JSON = {"Content-Type": "application/json", "Accept": "application/json"}
GEO = """#define KEEP __attribute__((noipa))
volatile int sink;
extern "C" { KEEP int add(int x) { return x + sink; } void abort(); }
namespace geo {
KEEP int area(int x) { if (x == 7) { sink = 3; abort(); } return x * sink; }
KEEP int scale(int x) { return x + 2 * sink; }
KEEP int scale(double x, char) { return x + sink; }
template <class A, class B> KEEP unsigned long pair(A a, B b) { return a + b + sink; }
struct __attribute__((abi_tag("v2"))) Tag {};
KEEP Tag tagged() { sink = 9; return {}; }
struct Base { int b; };
struct V : virtual Base {
  V(); int operator+(int) const; int operator++(); int operator<(int); int operator()(int, int);
  operator unsigned long(); int size(); int size() const;
};
KEEP V::V() { sink = 1; }
KEEP int V::operator+(int x) const { return x + sink; }
KEEP int V::operator++() { return ++sink; }
KEEP int V::operator<(int x) { return x < sink; }
KEEP int V::operator()(int x, int y) { return x * y * sink; }
KEEP V::operator unsigned long() { return sink; }
KEEP int V::size() { return sink + 4; }
KEEP int V::size() const { return sink + 5; }
}
namespace { KEEP int hidden(int x) { return x - sink; } }
int main(int c, char**) { return hidden(c) + geo::pair(c, 'a'); }
"""
NAMES = {
    "geo::area(int)": "_ZN3geo4areaEi",
    "geo::area": "_ZN3geo4areaEi",
    "geo::area(int) [clone .cold]": "_ZN3geo4areaEi.cold",
    "geo::area(int) (.cold)": "_ZN3geo4areaEi.cold",
    "geo::scale(double, char)": "_ZN3geo5scaleEdc",
    "geo::scale(double,char)": "_ZN3geo5scaleEdc",
    "unsigned long geo::pair<int, char>(int, char)": "_ZN3geo4pairIicEEmT_T0_",
    "geo::pair<int, char>": "_ZN3geo4pairIicEEmT_T0_",
    "geo::pair": "_ZN3geo4pairIicEEmT_T0_",
    "geo::tagged[abi:v2]()": "_ZN3geo6taggedB2v2Ev",
    "geo::tagged": "_ZN3geo6taggedB2v2Ev",
    "geo::V::operator+(int) const": "_ZNK3geo1VplEi",
    "geo::V::operator+": "_ZNK3geo1VplEi",
    "geo::V::operator++()": "_ZN3geo1VppEv",
    "geo::V::operator<(int)": "_ZN3geo1VltEi",
    "geo::V::operator()(int, int)": "_ZN3geo1VclEii",
    "geo::V::operator()": "_ZN3geo1VclEii",
    "geo::V::operator unsigned long()": "_ZN3geo1VcvmEv",
    "geo::V::size()": "_ZN3geo1V4sizeEv",
    "geo::V::size() const": "_ZNK3geo1V4sizeEv",
    "(anonymous namespace)::hidden(int)": "_ZN12_GLOBAL__N_16hiddenEi",
    "main": "main",
}


@pytest.fixture(scope="module")
def geo(bench, tmp_path_factory):
    program = build_program(tmp_path_factory.mktemp("geo"), "g++ -O2 -g", {"geo.cc": GEO})
    bench.add(program)
    return program


@pytest.fixture(scope="module")
def typed(geo):
    """Each name with no offset, a decimal one and a hex one, and the address that it means."""
    table = symbols(geo)
    offsets = {"": 0, "+10": 10, "+0x10": 16}
    return {
        name + text: hex(table[symbol][0] + offset)
        for name, symbol in NAMES.items()
        for text, offset in offsets.items()
    }


@pytest.fixture
def command(bench, monkeypatch, capsys):
    def command(name, *arguments, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        assert main([name, "--server", bench.server.url, *map(str, arguments)]) == status
        return capsys.readouterr()

    return command


def addresses(module):
    return [result.get("address") for result in module["results"]]


def test_the_symbol_field(bench, geo, typed):
    answer = bench.symbolize(build_id(geo), [{"symbol": text} for text in typed])
    assert dict(zip(typed, addresses(answer), strict=True)) == typed


def test_several_matches_are_never_a_guess(bench, geo):
    names = ["geo::scale", "geo::V::V()", "geo::V::size", "area", "geo::area(long)"]
    results = bench.symbolize(build_id(geo), [{"symbol": name} for name in names])["results"]
    assert [r["reasons"] for r in results] == [["ambiguous_symbol"]] * 3 + [["no_symbol"]] * 2
    assert all(hex(symbols(geo)[f"_ZN3geo1VC{n}Ev"][0]) in results[1]["hint"] for n in (1, 2))


@pytest.mark.parametrize(
    "encode", [lambda text: f"address={quote(text, '+')}", lambda t: urlencode({"address": t})]
)
def test_a_query(bench, geo, typed, encode):
    route = f"/buildid/{build_id(geo)}/symbolize?"
    answer = bench.server.get(route + "&".join(map(encode, typed))).json()
    assert dict(zip(typed, addresses(answer), strict=True)) == typed
    assert bench.server.get(route + encode("add")).status == 400


def test_the_command(command, geo, typed):
    typed = typed | {"add": "0xadd", "add+0": hex(symbols(geo)["add"][0])}
    for arguments, stdin in ((typed, ""), ((), "\n".join(typed)), ((), ", ".join(typed))):
        output = command("symbolize", "--json", "-e", geo, *arguments, stdin=stdin).out
        assert addresses(json.loads(output)["modules"][0]) == list(typed.values())
    assert command("symbolize", "-e", geo, "nope+4").out == "nope+0x4  ?? [no_symbol]\n"
    assert "[no_symbol]" in command("symbolize", "-e", geo, "caf\udce9+4").out
    assert "a known symbol" in command("symbolize", "-e", geo, "nope", status=2).err


def test_addr2line_mode(command, geo, typed):
    typed = typed | {"geo::area(int)+010": hex(symbols(geo)["_ZN3geo4areaEi"][0] + 8)}
    lines = command("symbolize", "-ae", geo, stdin="\n".join(typed)).out.splitlines()
    assert [hex(int(line, 16)) for line in lines[::2]] == list(typed.values())


def test_a_slice(command, geo, tmp_path):
    command("slice", "-e", geo, "-o", tmp_path / "part", "geo::area(int)+4", "main")
    asked = hex(symbols(geo)["_ZN3geo4areaEi"][0] + 4), hex(symbols(geo)["main"][0])
    expected = run("addr2line", "-fe", geo, *asked)
    assert run("addr2line", "-fe", tmp_path / "part", *asked) == expected


def test_lists_with_spaces_in_their_names():
    items = [
        *(
            "main",
            "add",
            "10",
            "a::f(int, int) const &+4",
            "(anonymous namespace)::g()",
            "main + 4",
        ),
        *("char const* f<1, 2>(int)", "<a::B as c::D>::e+0x4", "main.(*T).m", "operator new[]+1"),
        *("non-virtual thunk to A::f()", "A::operator,(int)", "A::f() const::$_0::operator()()"),
        *("ffff", "main::'lambda'(int) const& g<int>(int)"),
    ]
    assert split_items(" ".join(items)) == items


RUST = """pub struct S(u32);
impl std::fmt::Display for S {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { self.0.fmt(f) }
}
fn main() { println!("{}", S(1)) }
"""
GO = """package main
type T struct{ n int }
//go:noinline
func (t *T) Get() int { return t.n }
//go:noinline
func Same[A any](a A) A { return a }
func main() { println(Same((&T{}).Get())) }
"""


@pytest.mark.parametrize(
    ("script", "name", "symbol"),
    [
        (
            "rustc -Cprefer-dynamic a.rs -o prog",
            "<a::S as core::fmt::Display>::fmt",
            r"a\.\.S.*fmt",
        ),
        ("go build -o prog -ldflags=-B=0x1234567812345678 a.go", "main.Same[...]", r"^main.Same\["),
    ],
)
def test_rust_and_go(bench, command, tmp_path, script, name, symbol):
    shell(script, write_files(tmp_path, {"a.rs": RUST, "a.go": GO}))
    bench.add(program := tmp_path / "prog")
    [start] = [at for each, (at, _) in symbols(program).items() if re.search(symbol, each)]
    assert command("symbolize", "-e", program, f"{name}+0").out.startswith(f"{start:#x}  {name}")


def trace(bench, text, module, program):
    asked = {"text": text, "modules": {module: build_id(program)}}
    answer = bench.server.post("/trace", asked, AS_JSON)
    return [
        line["frames"][-1]["function"] if line["frames"] else line["reasons"][0]
        for line in answer.json()["lines"]
    ]


VERSIONS = """#include <execinfo.h>
volatile int sink;
static void report(void) { void *b[2]; backtrace_symbols_fd(b, backtrace(b, 2), 1); }
ALIGN void old_send(void) { report(); sink = 1; }
ALIGN void new_send(void) { report(); sink = 2; }
__asm__(".symver old_send,send_it@V1; .symver new_send,send_it@@V2");
"""
CALLER = """__asm__(".symver old,send_it@V1");
void old(void), send_it(void);
int main(void) { old(); send_it(); }
"""


@pytest.mark.parametrize(
    ("alignment", "expected"), [(16, ["old_send", "new_send"]), (4096, ["ambiguous_symbol"] * 2)]
)
def test_the_address_tells_versions_apart(bench, tmp_path, alignment, expected):
    script = "V1 { global: send_it; local: *; }; V2 { global: send_it; } V1;"
    write_files(tmp_path, {"v.c": VERSIONS, "m.c": CALLER, "v.map": script})
    text = shell(
        f"""gcc -g -fPIC -shared '-DALIGN=__attribute__((aligned({alignment})))' v.c -o libv.so \
            -Wl,--build-id,--version-script=v.map
        gcc m.c -L. -lv && LD_LIBRARY_PATH=. ./a.out | grep send_it""",
        tmp_path,
    )
    bench.add(library := tmp_path / "libv.so")
    assert trace(bench, text, "./libv.so", library) == expected
    [plain] = bench.symbolize(build_id(library), [{"symbol": "send_it"}])["results"]
    assert plain["frames"][0]["function"] == "new_send"


def test_a_kernel_strips_the_suffixes_of_lto(bench, tmp_path):
    functions = {
        "only.llvm.123": 32,
        "foo": 32,
        "foo.llvm.456": 48,
        "foo.cold": 48,
        "full.7": 32,
        "tie": 32,
        "tie.llvm.9": 32,
        "copy.isra.0": 32,
        "main": 16,
    }
    source = "".join(
        f".type {name},@function\n{name}: .fill {size},1,0x90\n.size {name},{size}\n"
        for name, size in functions.items()
    )
    program = build_program(tmp_path, "gcc", {"k.s": f".globl main\n{source}"})
    bench.add(program)
    frames = {
        "only+0x5/0x20": "only.llvm.123",
        "foo+0x5/0x20": "foo",
        "foo+0x5/0x30": "foo.llvm.456",
        "full+0x5/0x20": "full.7",
        "only+0x5/0x10": "size_mismatch",
        "tie+0x5/0x20": "ambiguous_symbol",
        "copy+0x5/0x20": "no_symbol",
    }
    for frame, expected in frames.items():
        asked = {"text": f" {frame}\n", "modules": {"vmlinux": build_id(program)}}
        [line] = bench.server.post("/trace", asked, AS_JSON).json()["lines"]
        assert (line["symbol"]["name"] if line["frames"] else line["reasons"][0]) == expected


def test_crash_text_with_demangled_names(bench, geo):
    table = symbols(geo)
    frames = {
        "geo::area(int)": "_ZN3geo4areaEi",
        "geo::V::operator+(int) const": "_ZNK3geo1VplEi",
        "(anonymous namespace)::hidden(int)": "_ZN12_GLOBAL__N_16hiddenEi",
        "geo::V::V()": "_ZN3geo1VC2Ev",
    }
    text = "".join(
        f"./prog({name}+0x2) [{0x55FE83790002 + table[symbol][0]:#x}]\n"
        for name, symbol in frames.items()
    )
    assert trace(bench, text, "./prog", geo) == list(frames)
