"""Kernel modules and kernels, in miniature."""

import json

import pytest

from tests.support.product import index, symserver
from tests.support.tools import SOURCES, address_of, build_id, run, shell, write_files
from tests.symbolize.answers import LEAF, chain

INIT = """volatile int v; int leaf(int); __thread int counter;
__attribute__((section(".init.text"))) int start(int c) { return leaf(c) + 1; }
int second(void) { return 7; }
"""
TEXT, INIT_TEXT = 0xFFFFFFFFC0A00000, 0xFFFFFFFFC0123000
PLACED = {"kind": "runtime", "sections": {".text": hex(TEXT), ".init.text": hex(INIT_TEXT)}}
TARGETS = [
    *("x86_64", "i386", "aarch64", "aarch64_be", "armv7a", "riscv64", "powerpc", "powerpc64le"),
    *("s390x", "mips", "mips64el", "loongarch64"),
]


@pytest.mark.parametrize(
    ("compiler", "linker"),
    [
        *((f"gcc -gdwarf-{version}", "ld") for version in (4, 5)),
        ("gcc -g", "ld --compress-debug-sections=zlib"),
        *((f"clang-19 -g --target={target}-linux-gnu", "ld.lld-19") for target in TARGETS),
    ],
)
def test_a_module_whose_sections_all_start_at_zero(bench, tmp_path, compiler, linker):
    write_files(tmp_path, SOURCES | {"m.c": INIT})
    shell(f"{compiler} -O2 -fno-pic -c a.c m.c; {linker} -r --build-id a.o m.o -o x.ko", tmp_path)
    module = tmp_path / "x.ko"
    assert address_of(module, "leaf") == address_of(module, "start") == 0
    shell("xz -k x.ko", tmp_path)
    bench.add(tmp_path / "x.ko.xz")
    second = address_of(module, "second")

    def chains(addresses, **fields):
        return [chain(r) for r in bench.symbolize(build_id(module), addresses, **fields)["results"]]

    assert chains([INIT_TEXT, TEXT + second, TEXT - 1], **PLACED) == [
        [("start", "m.c", 2)],
        [("second", "m.c", 3)],
        [],
    ]
    in_leaf = chains(range(TEXT, TEXT + second), **PLACED)
    assert LEAF in in_leaf
    # Without sections an address counts from .text, and can reach nothing else.
    assert chains(range(second)) == in_leaf
    assert {name for c in chains(range(0, 4096, 4)) for name, _, _ in c[-1:]} <= {
        *("leaf", "second", None)
    }
    assert chains([{"symbol": "start", "offset": 0}]) == [[("start", "m.c", 2)]]


SLIDE = 0x2A400000


@pytest.fixture
def kernel(tmp_path):
    write_files(tmp_path, SOURCES)
    shell(
        "gcc -O2 -g -fno-pic -mcmodel=kernel -c a.c m.c; ld --build-id --emit-relocs -e main"
        " -Ttext=0xffffffff81000000 --defsym '_stext=ADDR(.text)' a.o m.o -o vmlinux",
        tmp_path,
    )
    return tmp_path / "vmlinux"


def test_a_relocated_kernel_that_still_carries_its_relocations(bench, kernel):
    assert b".rela.debug_info" in kernel.read_bytes()
    bench.add(kernel)
    anchor = {"symbol": "_stext", "address": hex(0xFFFFFFFF81000000 + SLIDE)}
    asked = [address_of(kernel, "leaf") + SLIDE]
    [result] = bench.symbolize(build_id(kernel), asked, kind="runtime", anchor=anchor)["results"]
    assert chain(result) == LEAF
    anchor["symbol"] = "_absent"
    [result] = bench.symbolize(build_id(kernel), asked, kind="runtime", anchor=anchor)["results"]
    assert (result["frames"], result["reasons"]) == ([], ["no_symbol"])
    assert "_absent" in result["hint"]


def kallsyms_of(kernel, slide):
    rows = map(str.split, run("nm", "-n", kernel).splitlines())
    lines = [f"{int(address, 16) + slide:016x} {kind} {name}" for address, kind, name in rows]
    modules = ["ffffffffc0a00000 t xfs_read.cold\t[xfs]", "ffffffffc0a00040 t xfs_last\t[xfs]"]
    return "\n".join(["0000000000000000 A fixed_percpu_data", *lines, *modules, ""])


def test_stored_kallsyms_answer_for_any_boot_until_the_vmlinux_comes(bench, kernel, tmp_path):
    copy = tmp_path / f"{build_id(kernel)}.kallsyms"
    copy.write_text(kallsyms_of(kernel, 0x1200000))
    bench.add(copy)
    leaf = address_of(kernel, "leaf") + SLIDE
    anchored = {
        "kind": "runtime",
        "anchor": {"symbol": "_stext", "address": 0xFFFFFFFF81000000 + SLIDE},
    }
    [result] = bench.symbolize(build_id(kernel), [leaf + 1], **anchored)["results"]
    assert (chain(result), result["symbol"]["offset"]) == ([("leaf", None, None)], 1)
    [result] = bench.symbolize(build_id(kernel), [leaf - SLIDE + 0x1200000])["results"]
    assert (result["frames"], result["reasons"]) == ([], ["needs_anchor"])
    assert bench.server.get(f"/buildid/{build_id(kernel)}/debuginfo").status == 404
    bench.add(kernel)
    [result] = bench.symbolize(build_id(kernel), [leaf], **anchored)["results"]
    assert chain(result) == LEAF


def test_the_command_takes_the_kallsyms_of_a_boot(kernel, tmp_path):
    (tmp_path / "copy").write_text(kallsyms_of(kernel, SLIDE))
    asked = [hex(address_of(kernel, "leaf") + SLIDE), "ffffffffc0a0003f", "ffffffffc0a01000"]

    def chains(*options):
        done = symserver("symbolize", "--kallsyms", tmp_path / "copy", "--json", *options, *asked)
        return [chain(result) for result in json.loads(done.stdout)["modules"][0]["results"]]

    in_modules = [[("xfs_read", None, None)], []]
    assert chains() == [[("leaf", None, None)], *in_modules]
    index(tmp_path / "data", kernel)
    assert chains("--data", tmp_path / "data", "-e", kernel) == [LEAF, *in_modules]


def test_kallsyms_that_cannot_help_are_explained(tmp_path):
    hidden = "0000000000000000 T _stext\n0000000000000000 t start_kernel\n"
    files = {f"in/{'ab' * 20}/kallsyms": hidden, "in/kallsyms": "ffffffff81000000 T _stext\n"}
    write_files(tmp_path, files | {"in/kallsyms.c": "int x;"})
    zeros, nameless = index(tmp_path / "data", tmp_path / "in", status=1)["failed"]
    assert "kptr_restrict" in zeros["error"]
    assert "BUILD-ID.kallsyms" in nameless["error"]
    assert (
        "kptr_restrict" in symserver("symbolize", "--kallsyms", zeros["path"], 1, status=1).stderr
    )
