"""The builds that the release was given. They are the same bytes on every machine.

The recorded catalogs and digests depend on them, so a later release adds builds and changes none.
"""

import hashlib
import os
import struct
from typing import NamedTuple

from tests.promises import formats
from tests.promises.formats import ALLOC, EXECUTE, NOBITS, Section, Strings, Unit, elf, note, text
from tests.support.archives import make_deb
from tests.support.tools import write_files

CODE = 0x401000
MTIME = 1_700_000_000
_FUNCTIONS = [("_ZN4shop5totalEi", CODE, 32), ("main", CODE + 32, 16), ("_start", CODE + 48, 16)]


class Build(NamedTuple):
    id: str
    frames: list  # The function, file and line at CODE, innermost first.
    executable: bytes | None = None
    debuginfo: bytes | None = None
    companion: bytes | None = None
    sources: dict | None = None


def _id(label):
    return hashlib.sha1(label.encode()).digest()


def _id_note(label):
    return note(".note.gnu.build-id", b"GNU", 3, _id(label))


def _shop(label, directory, line, version=4, companion=None, padding=0):
    """A C++ program whose first byte is `twice`, inlined into `shop::total` at that line."""
    sources = {
        f"{directory}/shop.h": f"inline int twice(int x) {{ return 2 * x; }} // {label}\n",
        f"{directory}/shop.cc": '#include "shop.h"'
        + "\n" * (line - 1)
        + "namespace shop { int total(int x) { return twice(x) + 1; } }\n"
        + f"int main(int count, char **) {{ return shop::total(count); }} // {label}\n",
    }
    is_split, dwo_id = companion == "dwo", _id(f"{label} dwo")[:8]
    strings, more, other = Strings(), [], None

    def extent(offset, size):
        start = ("addrx1", offset // 32) if is_split else ("addr", CODE + offset)
        return {"low_pc": start, "high_pc": ("data4", size)}

    place = {"comp_dir": ("strp", strings.add(directory)), "stmt_list": ("sec_offset", 0)}
    place |= extent(0, 48)
    unit = Unit(5, 5, dwo_id) if is_split else Unit(version)
    unit.add("compile_unit", True, name="shop.cc", language=4, **{} if is_split else place)
    if companion == "dwz":
        shared, shared_strings = Unit(version), Strings()
        shared.add("partial_unit", True)
        twice = shared.add("subprogram", name="twice", linkage_name="_Z5twicei", inline=3)
        shared.end()
        origin = ("GNU_ref_alt", twice)
        total = ("GNU_strp_alt", shared_strings.add("_ZN4shop5totalEi"))
        names = Section(".debug_str", bytes(shared_strings))
        other = elf(_id_note(f"{label} dwz"), *shared.sections(), names, kind=1)
        more = [Section(".gnu_debugaltlink", text("/absent/shop.dwz") + _id(f"{label} dwz"))]
    else:
        origin = ("ref4", unit.add("subprogram", name="twice", linkage_name="_Z5twicei", inline=3))
        total = "_ZN4shop5totalEi"
    unit.add("subprogram", True, name="total", linkage_name=total, **extent(0, 32))
    call = {"call_file": 1, "call_line": line, "call_column": 44}
    unit.add("inlined_subroutine", abstract_origin=origin, **extent(0, 16), **call)
    unit.end()
    unit.add("subprogram", name="main", **extent(32, 16))
    unit.end()
    if is_split:
        other = elf(*unit.sections(".dwo"), kind=1)
        unit = Unit(5, 4, dwo_id)
        unit.add("skeleton_unit", dwo_name="shop.dwo", addr_base=("sec_offset", 8), **place)
        addresses = struct.pack("<HBxQQ", 5, 8, CODE, CODE + 32)
        more = [Section(".debug_addr", formats.sized(addresses))]
    if version == 5:
        ranges = struct.pack("<HIB5xQQ16x", 2, 0, 8, CODE, 48)
        more.append(Section(".debug_aranges", formats.sized(ranges)))
    rows = [(CODE, 2, 1, 36), (CODE + 16, 1, line, 53), (CODE + 32, 1, line + 1, 39)]
    lines = formats.line_table(version, directory, ["shop.cc", "shop.h"], rows, CODE + 48)
    names = Section(".debug_str", bytes(strings) + bytes(padding))
    code = Section(".text", _id(label).ljust(64, b"\x90"), flags=ALLOC | EXECUTE, address=CODE)
    debuginfo = elf(
        code._replace(type=NOBITS),
        _id_note(label),
        *unit.sections(),
        lines,
        formats.compressed(names) if padding else names,
        *more,
        formats.call_frames(_FUNCTIONS[2:]),
        *formats.symbol_table(_FUNCTIONS),
    )
    executable = elf(code, _id_note(label), formats.call_frames(_FUNCTIONS[:2], CODE + 0x1000))
    frames = [
        ("twice(int)", f"{directory}/shop.h", 1),
        ("shop::total(int)", f"{directory}/shop.cc", line),
    ]
    sources = {path: content.encode() for path, content in sources.items()}
    return Build(_id(label).hex(), frames, executable, debuginfo, other, sources)


def _go():
    go_id = "/".join(letter * 20 for letter in "abcd")
    path = "/build/till/main.go"
    executable = elf(
        Section(".text", b"\x90" * 32, flags=ALLOC | EXECUTE, address=CODE),
        note(".note.go.buildid", b"Go", 4, go_id.encode()),
        *formats.go_sections(CODE, "main.main", path, (4, 9), "main.twice"),
    )
    return Build(go_id, [("main.twice", path, 4), ("main.main", path, 9)], executable)


BUILDS = {
    # Its padding gives a blob of several frames, and a section that is read in pages.
    "loose": _shop("loose", "/build/loose", 2, version=5, padding=1 << 20),
    "split": _shop("split", "/build/split", 3, version=5, companion="dwo"),
    "deb-1.0": _shop("deb-1.0", "/usr/src/shop-1.0", 4, companion="dwz"),
    "deb-1.1": _shop("deb-1.1", "/usr/src/shop-1.1", 5),
    "uploaded": _shop("uploaded", "/ci/shop", 6)._replace(executable=None, sources=None),
    "upstream": _shop("upstream", "/distro/shop", 7)._replace(executable=None, sources=None),
    "go": _go(),
}
KERNEL_ID = _id("kernel").hex()
KALLSYMS = b"""ffffffff81000000 T _stext
ffffffff81000100 T start_kernel
ffffffff81000180 t rest_init
ffffffff81000200 T _etext
ffffffffc0000000 t shop_open\t[shop]
"""
BROKEN = BUILDS["split"].executable[:200]
# The DWARF cannot name the tree, since that lies elsewhere on each machine.
SOURCE_MAP = "/build={tree}/src"


def in_url(build_id):
    return build_id.encode().hex() if "/" in build_id else build_id


def debug_member(build):
    return f"/usr/lib/debug/.build-id/{build.id[:2]}/{build.id[2:]}.debug"


def contents():
    """Every file that the store holds, by its SHA-256."""
    # From 0.2.0 a copy of kallsyms is stored with a last line that names its kernel.
    files = [KALLSYMS, KALLSYMS + f"\n{0:016x} a build_id_{KERNEL_ID}\t[symserver]\n".encode()]
    for build in BUILDS.values():
        files += [build.executable, build.debuginfo, build.companion]
        files += (build.sources or {}).values()
    return {hashlib.sha256(file).hexdigest(): file for file in files if file}


def write_tree(tree):
    """What is scanned: all but the uploads and the upstream's file."""
    loose, split = BUILDS["loose"], BUILDS["split"]
    files = {
        "bin/shop": loose.executable,
        "bin/shop.debug": loose.debuginfo,
        "bin/till": BUILDS["go"].executable,
        "bin/broken": BROKEN,
        "split/basket": split.executable,
        "split/basket.debug": split.debuginfo,
        "split/shop.dwo": split.companion,
    }
    for path, content in (loose.sources | split.sources).items():
        files[path.replace("/build", "src")] = content
    write_files(tree, files)
    (tree / "pool").mkdir()
    for version in ("1.0", "1.1"):
        build = BUILDS[f"deb-{version}"]
        debug = {debug_member(build): build.debuginfo}
        if build.companion:
            debug["/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug"] = build.companion
        program = {"/usr/bin/shop": build.executable}
        for name, members in (("", program), ("-dbgsym", debug), ("-source", build.sources)):
            make_deb(tree / f"pool/shop{name}_{version}-1_amd64.deb", members, "gz")
    for path in tree.rglob("*"):
        os.utime(path, (MTIME, MTIME))
    return tree
