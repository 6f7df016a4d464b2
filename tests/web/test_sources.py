"""Sources: copied from trees, offered by packages, and asked for in every client's spelling."""

import json
import os
import shutil
from urllib.parse import quote

import pytest

from tests.support import empty_store
from tests.support.archives import make_deb, make_tar
from tests.support.product import index, symserver
from tests.support.tools import (
    SOURCES,
    address_of,
    build_id,
    build_program,
    run,
    shell,
    write_files,
)

data, server = empty_store.data, empty_store.server


def source(server, build, path):
    answer = server.get(f"/buildid/{build}/source{path}")
    assert answer.status in (200, 404)
    return answer.body.decode() if answer.status == 200 else None


def test_the_text_as_built_outlives_edits_and_the_tree(server, data, tmp_path):
    tree = tmp_path / "tree"
    first = build_id(build_program(tree))
    write_files(tree, {"unnamed.c": "int unnamed;"})
    assert index(data, tree)["sources_found"] == len(SOURCES)
    edited = SOURCES | {"a.c": "\n" + SOURCES["a.c"]}
    second = build_id(build_program(tree, sources=edited))
    index(data, tree)
    shutil.rmtree(tree)
    assert source(server, first, f"{tree}/a.c") == SOURCES["a.c"]
    assert source(server, second, f"{tree}/a.c") == edited["a.c"]
    assert source(server, first, f"{tree}/unnamed.c") is None
    assert server.get(f"/buildid/{first}").json()["sources"] == len(SOURCES)


@pytest.mark.parametrize("has_md5", [False, True])
def test_a_source_edited_before_the_scan_is_left_out(server, data, tmp_path, has_md5):
    program = build_program(tmp_path, "clang-19 -O2 -g" if has_md5 else "gcc -O2 -g")
    write_files(tmp_path, {"a.c": "edited"})
    later = program.stat().st_mtime + 10
    os.utime(tmp_path / "a.c", (0, 0) if has_md5 else (later, later))
    os.utime(tmp_path / "m.c", (later, later) if has_md5 else (0, 0))
    index(data, tmp_path)
    assert source(server, build_id(program), f"{tmp_path}/a.c") is None
    assert source(server, build_id(program), f"{tmp_path}/m.c") == SOURCES["m.c"]


def test_nothing_outside_the_roots_is_read(server, data, tmp_path):
    write_files(tmp_path, {"tree-private/secret": "secret", "vendor/lib.h": "vendor"})
    tree = tmp_path / "tree"
    names = ["../tree-private/secret", "link", "linked/secret", "fifo", "../vendor/lib.h"]
    code = "".join(
        f'#line 1 "{n}"\nint f{i}(void) {{ return {i}; }}\n' for i, n in enumerate(names)
    )
    tree.mkdir()
    shell("ln -s ../tree-private/secret link; ln -s ../tree-private linked; mkfifo fifo", tree)
    build = build_id(build_program(tree, sources={"m.c": code + "int main(void) { return 0; }"}))
    index(data, tree, "--source-root", tmp_path / "vendor")
    assert [source(server, build, f"{tree}/{name}") for name in names] == [None] * 4 + ["vendor"]


@pytest.mark.parametrize("name", ["c++/x%25y~.c", "a b/é.c"])
def test_every_clients_spelling(server, data, tmp_path, name):
    write_files(tmp_path, {name: "int main(void) { return 0; }\n"})
    run("gcc", "-g", "-Wl,--build-id", name, "-o", "prog", cwd=tmp_path)
    build, text = build_id(tmp_path / "prog"), (tmp_path / name).read_text()
    index(data, tmp_path)
    path = f"{tmp_path}/{name}"
    for spelling in (
        quote(path),
        quote(path, safe=""),
        quote(path, safe="/+"),
        quote(path, safe="/+%"),  # LLVM
        quote(f"/../a/..{tmp_path}//./{name}"),
    ):
        assert source(server, build, spelling) == text, spelling
    env = server.client_env(tmp_path / "cache")
    fetched = run("debuginfod-find", "source", build, f"{tmp_path}/x/../{name}", env=env)
    assert run("cat", fetched.rstrip("\n")) == text


@pytest.mark.parametrize(("prefix", "named"), [("/remapped/src", "/remapped/src"), ("./b", "/b")])
def test_prefix_maps(server, data, tmp_path, prefix, named):
    program = build_program(
        tmp_path / "tree", f"gcc -O2 -g -ffile-prefix-map={tmp_path}/tree={prefix}"
    )
    write_files(tmp_path / "checkout", SOURCES)
    index(data, program, env={"SYMSERVER_SOURCE_MAPS": f"{prefix}={tmp_path}/checkout"})
    build = build_id(program)
    assert source(server, build, f"{named}/a.c") == SOURCES["a.c"]
    assert source(server, build, f"{named}/.{named}/a.c") == SOURCES["a.c"]
    [result] = server.symbolize(build, [address_of(program, "leaf")], {"source_lines": 1})[
        "results"
    ]
    assert [frame["source"] for frame in result["frames"]] == [
        {"first_line": 1, "lines": SOURCES[name].splitlines()} for name in ("h.h", "a.c")
    ]
    assert source(server, build, "/" + result["frames"][0]["file"]) == SOURCES["h.h"]


def test_source_lines_are_cut_around_the_line(server, data, tmp_path):
    text = "".join(f"/* {n} \xff */\r\n" for n in range(1, 9)) + "int main(void) { return 0; }\r\n"
    program = build_program(tmp_path, sources={"m.c": text.encode("latin-1") + b"//\n" * 5})
    index(data, tmp_path)
    asked = [address_of(program, "main"), address_of(program, "_start"), 1]
    main, start, _ = server.symbolize(build_id(program), asked, {"source_lines": 2})["results"]
    around = [r"/* 7 \xff */", r"/* 8 \xff */", "int main(void) { return 0; }", "//", "//"]
    assert main["frames"][0]["source"] == {"first_line": 7, "lines": around}
    assert "source" not in start["frames"][0]


@pytest.mark.parametrize("sources_first", [False, True])
def test_a_source_package_of_the_same_version(server, data, tmp_path, sources_first):
    place = f"/usr/src/shop{sources_first:d}"
    program = build_program(tmp_path, f"gcc -O2 -g -ffile-prefix-map={tmp_path}={place}")
    other = dict.fromkeys(SOURCES, "another version")
    packages = [
        make_deb(tmp_path / name, {f"{place[1:]}/{k}": v.encode() for k, v in files.items()}, "gz")
        for name, files in (("shop-src_2.0_all.deb", other), ("shop-src_1.0_all.deb", SOURCES))
    ]
    debug = make_deb(tmp_path / "shop-dbg_1.0_amd64.deb", {"usr/x": program.read_bytes()}, "gz")
    for step in [packages, [debug]] if sources_first else [[debug], packages]:
        index(data, *step)
    answer = server.get(f"/buildid/{build_id(program)}/source{place}/a.c")
    assert answer.body.decode() == SOURCES["a.c"]
    assert answer.headers["X-DEBUGINFOD-ARCHIVE"] == str(packages[1])


def test_a_local_lookup_follows_source_maps_into_a_package(tmp_path):
    program = build_program(tmp_path, f"gcc -O2 -g -ffile-prefix-map={tmp_path}=/built/here")
    sources = {f"usr/src/shop/{name}": text.encode() for name, text in SOURCES.items()}
    index(
        tmp_path / "data",
        make_deb(tmp_path / "shop-src_1.0_all.deb", sources, "gz"),
        make_deb(tmp_path / "shop-dbg_1.0_amd64.deb", {"usr/x": program.read_bytes()}, "gz"),
    )
    asking = ("symbolize", "--data", tmp_path / "data", "--build-id", build_id(program))
    asking += ("--source-lines", "1", hex(address_of(program, "leaf")))
    line = SOURCES["h.h"].splitlines()[0]
    assert line not in symserver(*asking).stdout
    assert (
        line
        in symserver(*asking, env={"SYMSERVER_SOURCE_MAPS": "/built/here=/usr/src/shop"}).stdout
    )


def test_an_archives_own_sources_serve_only_its_own_build(server, data, tmp_path):
    tree = tmp_path / "tree"
    first = build_program(tree)
    members = {f"{str(tree)[1:]}/{name}": text.encode() for name, text in SOURCES.items()}
    make_tar(tmp_path / "one.tar", members | {"prog": first.read_bytes()}, "none")
    first_id = build_id(first)
    second = build_program(tree, sources=SOURCES | {"a.c": "\n" + SOURCES["a.c"]})
    make_tar(tmp_path / "two.tar", {"prog": second.read_bytes()}, "none")
    index(data, tmp_path / "one.tar", tmp_path / "two.tar")
    assert source(server, first_id, f"{tree}/a.c") == SOURCES["a.c"]
    assert source(server, build_id(second), f"{tree}/a.c") is None


def test_verify_finds_a_damaged_source_and_indexing_heals_it(tmp_path):
    build = build_id(build_program(tmp_path / "tree"))
    index(tmp_path / "data", tmp_path / "tree")
    digest = run("sha256sum", tmp_path / "tree/a.c").split()[0]
    next(tmp_path.glob(f"data/blobs/*/{digest}*")).write_bytes(b"rubbish")
    report = symserver("verify", "--data", tmp_path / "data", "--json", status=1)
    [damage] = json.loads(report.stdout)["damaged"]
    assert (damage["build_id"], damage["origins"]) == (build, [str(tmp_path / "tree/prog")])
    index(tmp_path / "data", tmp_path / "tree")
    symserver("verify", "--data", tmp_path / "data")
