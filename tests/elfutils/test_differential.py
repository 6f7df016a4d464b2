"""The same packages and flags give the same answers from us and from Debian's debuginfod."""

import shutil
from pathlib import Path
from urllib.parse import quote

from tests.elfutils.support import swapped_in
from tests.support import archives, tools
from tests.support.elfutils import debuginfod, in_private_network, metrics

CRASH = {
    "src/poke.h": "static inline void poke(volatile int *p) { *p = 1; }\n",
    "src/c++/crash.c": (
        '#include <stdlib.h>\n#include "../poke.h"\n'
        "__attribute__((noinline)) void overrun(int *p) { poke(p + 1); }\n"
        "int main(void) { overrun(malloc(4)); return 0; /* the last line */ }\n"
    ),
}
SPEC = """\
Name: crash
Version: 1
Release: 1
Summary: crash
License: MIT
Source0: crash.tar
%description
crash
%debug_package
%prep
%setup -q -c
%build
gcc -O1 -g -Wl,--build-id src/c++/crash.c -o crash
%install
install -D crash %{buildroot}/usr/bin/crash
%files
/usr/bin/crash
"""
SECTIONS = [".text", ".rodata", ".debug_info", ".debug_line", ".symtab", ".bss", ".absent", "text"]


def make_rpms(top, pool):
    """The program's, its debuginfo and its debugsource, split by rpmbuild itself."""
    tools.write_files(top, {"crash.spec": SPEC, "SOURCES/.keep": ""})
    archives.make_tar(top / "SOURCES/crash.tar", {n: text.encode() for n, text in CRASH.items()})
    macros = {"_topdir": top, "_tmppath": top, "_dbpath": top / "db", "_buildhost": "localhost"}
    macros |= {"_debugsource_packages": 1, "_enable_debug_packages": 1}
    defines = [f"--define={name} {value}" for name, value in macros.items()]
    tools.run("rpmbuild", "-bb", "--nodeps", *defines, top / "crash.spec")
    packages = [Path(shutil.copy(rpm, pool)) for rpm in top.glob("RPMS/*/*.rpm")]
    assert len(packages) == 3
    root = top / "root"
    root.mkdir()
    for package in packages:
        tools.run("bsdtar", "-xf", package, "-C", root)
    [debug] = root.glob("usr/lib/debug/usr/bin/*.debug")
    [sources] = root.glob("usr/src/debug/*")
    return (
        (root / "usr/bin/crash").read_bytes(),
        debug.read_bytes(),
        f"/usr/src/debug/{sources.name}",
    )


def make_debs(top, pool):
    prefix = "/usr/src/crash-1"
    compiler = f"gcc -O1 -g -gz -fdebug-prefix-map={top}={prefix}"
    program = tools.build_program(top, compiler, CRASH)
    stripped, debug = (path.read_bytes() for path in tools.split_program(program))
    archives.make_deb(pool / "crash.deb", {"/usr/bin/crash": stripped})
    archives.make_deb(pool / "crash-dbgsym.ddeb", {"/usr/lib/debug/crash.debug": debug}, "zst")
    sources = {f"{prefix}/{name}": text.encode() for name, text in CRASH.items()}
    archives.make_deb(pool / "crash-source.deb", sources | {f"{prefix}/unused.c": b"int x;\n"})
    return stripped, debug, prefix


def compare_downloads(ours, theirs, build_id, stripped, debug, prefix):
    main, header = (CRASH[name].encode() for name in ("src/c++/crash.c", "src/poke.h"))
    expected = {
        "debuginfo": debug,
        "debuginfo/any.name?x=1": debug,
        "executable": stripped,
        f"source{prefix}/src/c++/crash.c": main,
        f"source{prefix}//src/./c%2B%2B/crash.c": main,
        "source" + quote(f"{prefix}/src/c++/crash.c", safe=""): main,
        f"source/..{prefix}/src/c++/../poke.h": header,
        f"source{prefix}/src/poke.h": header,
        f"source{prefix}/unused.c": None,
        "source/crash.c": None,
    }
    sections = set()
    for route in [*expected, *(f"section/{name}" for name in SECTIONS)]:
        mine, other = (server.get(f"/buildid/{build_id}/{route}") for server in (ours, theirs))
        assert mine.status == other.status, route
        if route in expected:
            assert (mine.body if mine.status == 200 else None) == expected[route], route
        if mine.status == 200:
            sections.add(route.removeprefix("section/"))
            assert mine.body == other.body, route
            for name in ("X-DEBUGINFOD-SIZE", "X-DEBUGINFOD-ARCHIVE", "Content-Type"):
                assert mine.headers[name] == other.headers[name], (route, name)
    assert sections & set(SECTIONS) == set(SECTIONS[:5])
    for limit, status in ((len(debug) - 1, 406), (len(debug), 200)):
        for server in (ours, theirs):
            limited = {"X-DEBUGINFOD-MAXSIZE": str(limit)}
            assert server.get(f"/buildid/{build_id}/debuginfo", limited).status == status


def check_clients(server, program, prefix):
    """Each starts with an empty cache, beside a stripped program."""

    def client(*command):
        shutil.rmtree(program.parent / "cache", ignore_errors=True)
        env = server.client_env(program.parent / "cache")
        return tools.run(*command, cwd=program.parent, env=env)

    build_id, main = tools.build_id(program), f"{prefix}/src/c++/crash.c"
    for find in (
        ("debuginfod-find", "source", build_id, main),
        ("llvm-debuginfod-find-19", build_id, f"--source={main}"),
    ):
        assert Path(client(*find).strip()).read_text() == CRASH["src/c++/crash.c"]
    gdb = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled on")
    steps = ("list main", "break overrun", "run", "gcore core")
    listed = client(*gdb, *(word for step in steps for word in ("-ex", step)), program)
    assert "/* the last line */" in listed
    debug = client("debuginfod-find", "debuginfo", program).strip()
    overrun = hex(tools.address_of(debug, "overrun"))
    assert "poke.h:1" in client("llvm-symbolizer-19", f"--obj={program}", overrun)
    report = client("valgrind", "-q", "--log-fd=1", program)
    assert "Invalid write" in report and "main (crash.c:4)" in report
    program.unlink()  # so that the executable has to be fetched as well
    stack = client("eu-stack", "-s", "--core=core")
    assert "overrun" in stack and "crash.c:4" in stack


@in_private_network
def test_packages_and_clients(tmp_path):
    pool = tmp_path / "pool"
    pool.mkdir()
    builds = [make_rpms(tmp_path / "rpm", pool), make_debs(tmp_path / "deb", pool)]
    for tree in ("rpm", "deb"):
        shutil.rmtree(tmp_path / tree)
    with (
        swapped_in(tmp_path / "ours", "-RU", pool, everywhere=True) as ours,
        debuginfod(tmp_path / "theirs", "-RU", pool) as theirs,
    ):
        assert "listening on http://0.0.0.0:8002" in ours.log()
        mine, other = metrics(ours), metrics(theirs)
        counted = ("scanned_files_total", "found_debuginfo_total", "found_executable_total")
        series = {name: value for name, value in other.items() if name.startswith(counted)}
        assert series['scanned_files_total{source=".rpm archive"}'] == "3"
        assert {name: mine.get(name, "0") for name in series} == series
        for number, (stripped, debug, prefix) in enumerate(builds):
            program = tools.write_files(tmp_path / str(number), {"crash": stripped}) / "crash"
            compare_downloads(ours, theirs, tools.build_id(program), stripped, debug, prefix)
        program = tmp_path / "0/crash"
        program.chmod(0o755)
        check_clients(ours, program, builds[0][2])


@in_private_network
def test_scan_flags_choose_the_same_files(tmp_path, copies):
    tree = tmp_path / "tree"
    loose = {"top": "top", "v1": "lib/v1", "vx": "lib/vx", "old": "lib/old/v2"}
    tools.write_files(tree, {path: copies.named(name) for name, path in loose.items()})
    tools.write_files(tmp_path, {"elsewhere/v3": copies.named("linked")})
    (tree / "link").symlink_to(tmp_path / "elsewhere/v3")
    archives.make_deb(tree / "p.deb", {"/p": copies.named("deb")})
    archives.make_tar(tree / "p.tar.gz", {"/p": copies.named("tar")}, "gz")
    archives.make_tar(tree / "p.bundle", {"/p": copies.named("bundle")}, "xz")
    names = [*loose, "linked", "deb", "tar", "bundle"]
    cases = [
        (["-FL", "-I", "nothing", "--incl", "/v[[:digit:]]$", "-X/old/"], {"v1", "linked"}),
        (["-Z.bundle=xzcat", "-C", "-U"], {"deb", "bundle"}),
        (["-F", "-Z", ".tar.gz", "-X", "-x|lib$"], {*loose, "tar"}),
    ]
    for number, (flags, expected) in enumerate(cases):
        if "-F" in flags:  # we would know it by its content
            (tree / "p.bundle").unlink()
        with (
            swapped_in(tmp_path / f"ours{number}", *flags, tree) as ours,
            debuginfod(tmp_path / f"theirs{number}", *flags, tree) as theirs,
        ):
            assert copies.served(ours, names) == copies.served(theirs, names) == expected
