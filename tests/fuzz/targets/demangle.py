"""Names of C++, Rust, Go and OCaml, one on each line. The first byte chooses the build's traits."""

from indexer.base.text import to_text
from indexer.tables.demangle import Namer, find_dialect
from tests.support import tools

_CXX = """#include <functional>
#include <tuple>
template <class T>
typename std::enable_if<std::is_integral<T>::value, T>::type pick(T t) { return t; }
template <class... A> auto sum(A... a) -> decltype((a + ...)) { return (a + ...); }
struct B { virtual ~B(); operator int() const &; int B::*member; };
struct D : virtual B { D() {} };
int use(int (&)[3], int (B::*)()) {
  static D d; std::function<int()> f = [] { return sum(1, 2L); };
  return pick(f());
}
"""
_RUST = """#![no_std]
pub struct S<T, const N: usize>(T);
pub trait Go { fn go(&self) -> usize; }
impl<T, const N: usize> Go for S<T, N> { fn go(&self) -> usize { (|| N)() } }
pub fn größe(s: &S<(for<'a> fn(&'a str) -> [u8; 2], &dyn Go), 3>) -> usize { s.go() }
"""
_OTHERS = [
    b"main.(*shop[go.shape.int_0]).buy.func1\ngopkg.in/yaml%2ev2.Parse.abi0",
    b"camlStdlib__List__map_482\ncamlA__code_begin\ncamlA__$2b$2b_12",
    b"camlA.entry\ncamlLib__A.fun_12\ncamlA$frametable\ncamlA$$$2b_1",
    b"_Z1fi.isra.0.cold@@V2\nputs@plt",
]


def seeds(directory):
    tools.write_files(directory, {"a.cc": _CXX, "a.rs": _RUST})
    tools.shell(
        """g++ -std=c++17 -c a.cc -o cxx.o
        rustc --crate-type=lib --emit=obj a.rs -o legacy.o
        rustc --crate-type=lib --emit=obj -Csymbol-mangling-version=v0 a.rs -o v0.o""",
        directory,
    )
    names = [
        name.encode() for path in sorted(directory.glob("*.o")) for name in tools.symbols(path)
    ]
    for number, name in enumerate(names + _OTHERS):
        yield bytes([number % 4]) + name


def run(data):
    traits, names = sum(data[:1]), data[1:].split(b"\n")
    namer = Namer(find_dialect(names, bool(traits & 1), bool(traits & 2)))
    for name in names:
        text = to_text(name)
        for found in (namer.from_symbol(text), namer.from_dwarf(name, b""), namer.from_go(text)):
            "".join(found).encode()
            assert bool(found.function) == bool(name)
