"""One program in many shapes. Each lies in a directory of its own, so their build-ids differ."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.tools import SOURCES, shell, write_files

FILES = SOURCES | {
    "o.c": """extern volatile int v;
static inline int inner(int x){ if (v) return x * v; return v + 3; }
static inline int outer(int x){ int s = 0;
  for (int i = 0; i < x; i++) { int t = inner(i);
    s += t; }
  return s; }
__attribute__((noinline, used)) int other(int x){ if (__builtin_expect(x < 0, 0)) return inner(v);
  return outer(x) + outer(v); }
""",
}
FUNCTIONS = ("leaf", "main", "other")
_LINK = "-Wl,--build-id a.c m.c o.c -o prog"
_BARE = "clang-19 -O2 -g -gdwarf-aranges -nostdlib -fuse-ld=lld -Wl,-e,main -static"


def linked(compiler, then=""):
    return f"{compiler} {_LINK}; {then}"


def bare(target):
    return linked(f"{_BARE} --target={target}")


def with_dwz(flags, version):
    """`whole` is the program as it was before, for the tools that cannot follow the link."""
    shrink = f"cp prog twin; dwz {flags} -m alt -M /absent/alt prog twin; rm twin"
    return linked(f"gcc -O2 -gdwarf-{version}", f"cp prog whole; {shrink}")


def split(compiler, package=""):
    """`whole` is the same code, with its DWARF in one piece."""
    whole = f"{compiler} -O2 {_LINK}; mv prog whole"
    parts = f"{compiler} -O2 -gsplit-dwarf -c a.c m.c o.c; {compiler} -Wl,--build-id ?.o -o prog"
    return f"{whole}; {parts}; rm ?.o" + (
        f"; {package} -o prog.dwp *.dwo; rm *.dwo" * bool(package)
    )


def build_all(root, scripts):
    """The directory of each, by name."""

    def build(name):
        shell(scripts[name], write_files(root / name, FILES))
        return root / name

    with ThreadPoolExecutor(4) as threads:
        return dict(zip(scripts, threads.map(build, scripts), strict=True))


def shipped(directory):
    """The files to index: the program and its companions."""
    return [
        path
        for path in directory.iterdir()
        if path.name in ("prog", "alt") or path.suffix in (".dwo", ".dwp")
    ]
